"""Generated functions, each compiled at its first use and kept in the cache."""

import ast
import importlib.util
import sys
import threading
from collections.abc import Callable, Hashable
from functools import cache as memoize
from pathlib import Path
from typing import Any, NamedTuple

import rocjitsu
from rocjitsu import cache
from rocjitsu.engine.native.host import Host
from rocjitsu.engine.native.linker import Arena, Image
from rocjitsu.ir.function import Function
from rocjitsu.ir.values import V, Value, call

_GENERATING_PACKAGES = ("ir", "isa/semantics", "isa/matrix", "engine")


class Routine(NamedTuple):
    """A native function, named by the Python that writes it and the arguments that that is given."""

    writer: str
    arguments: tuple[Hashable, ...]

    def call(self, result: type[V], *values: Value) -> V:
        """Emit a call. The routine's arguments must be literals, as they are spelled out in its symbol."""
        return call(repr(tuple(self)), result, 0, *values)


_WRITERS: dict[str, Callable[..., None]] = {}


def routine(writer: Callable[..., None]) -> Callable[..., Routine]:
    """Make a family of routines from a function that emits the body of one."""
    _WRITERS[writer.__name__] = writer
    return lambda *arguments: Routine(writer.__name__, arguments)


@memoize
def _generator_fingerprint() -> str:
    package = Path(rocjitsu.__file__).parent
    sources = [path for name in _GENERATING_PACKAGES for path in sorted((package / name).rglob("*.py"))]
    sources += [package / "isa" / name for name in ("instruction.py", "targets.py", "apertures.py")]
    llvmlite: Any = importlib.util.find_spec("llvmlite")
    sources.append(Path(llvmlite.origin).with_name("_version.py"))
    return cache.fingerprint(sys.version, *(path.read_bytes() for path in sources))


class Library:
    def __init__(self, host: Host, on_status: Callable[[str], None]) -> None:
        self._host = host
        self._on_status = on_status
        self._folder = cache.root() / "handlers" / cache.fingerprint(_generator_fingerprint(), repr(host))
        self._arena = Arena()
        self._addresses: dict[Routine, int] = {}
        self._lock = threading.RLock()
        self.compiled = 0

    def address(self, wanted: Routine) -> int:
        with self._lock:
            if wanted not in self._addresses:
                self._addresses[wanted] = self._arena.load(self._image(wanted), self._resolve)
            return self._addresses[wanted]

    def _resolve(self, symbol: str) -> int:
        if not symbol.startswith("("):
            raise NotImplementedError(f"generated code calls the library function {symbol}")
        return self.address(Routine(*ast.literal_eval(symbol)))

    def _image(self, wanted: Routine) -> Image:
        path = self._folder / cache.fingerprint(repr(wanted))
        if stored := cache.load(path):
            return Image.deserialize(stored)
        image = self._compile(wanted)
        cache.store(path, image.serialize())
        return image

    def _compile(self, wanted: Routine) -> Image:
        from rocjitsu.engine.native.compiler import compile_ir

        function = Function(self._host.vector_bits)
        with function.writing():
            _WRITERS[wanted.writer](*wanted.arguments)
        self.compiled += 1
        self._on_status(f"compiling instruction handlers ({self.compiled})")
        try:
            return Image.from_object(compile_ir(function.text(), self._host))
        finally:
            self._on_status("")
