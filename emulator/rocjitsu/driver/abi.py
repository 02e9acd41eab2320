"""The C declarations of abi.h, which follows Linux, and of the shim's protocol.h, through cffi."""

import contextlib
import io
from pathlib import Path
from typing import Any

import _cffi_backend

from rocjitsu.driver.shim_library import SOURCES
from rocjitsu.host import cache

Struct = Any  # cffi's objects have no static types


def _generate_bindings(declarations: str) -> bytes:
    import cffi

    builder = cffi.FFI()
    builder.cdef(declarations)
    builder.set_source("bindings", None)
    module = io.StringIO()
    with contextlib.redirect_stdout(None):  # cffi announces its work, but the stream is the command's
        builder.emit_python_code(module)
    return module.getvalue().encode()


def _load_bindings() -> Any:
    """Returns cffi's view of both headers. Parsing C takes a tenth of a second, so the result is cached."""
    headers = (SOURCES / "protocol.h", Path(__file__).with_name("abi.h"))
    declarations = "\n".join(header.read_text() for header in headers)
    path = cache.root() / "shim" / cache.fingerprint(declarations, _cffi_backend.__version__)
    module = cache.load(path)
    if module is None:
        module = _generate_bindings(declarations)
        cache.store(path, module)
    namespace: dict[str, Any] = {}
    exec(module, namespace)
    return namespace["ffi"]


ffi = _load_bindings()
constants = ffi.dlopen(None)


def packed(c_type: str, fields: object) -> bytes:
    """The bytes of a C object, from anything that cffi takes as its initialiser."""
    return bytes(ffi.buffer(ffi.new(f"{c_type} *", fields)))
