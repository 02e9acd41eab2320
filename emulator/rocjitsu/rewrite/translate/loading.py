"""Translates the code objects that a program loads, for `rocjitsu-run --translate-to`."""

import threading
import zlib
from collections.abc import Callable
from functools import cache as remembered
from pathlib import Path

import rocjitsu
from rocjitsu import cache
from rocjitsu.code.code_object import CodeObject
from rocjitsu.code.flow import entries
from rocjitsu.code.reading import BadCode
from rocjitsu.code.translation_mark import Mark
from rocjitsu.isa.targets import Target
from rocjitsu.rewrite.refusal import Refused
from rocjitsu.rewrite.translate.objects import Translation

_SOURCES = ("code/**/*.py", "isa/**/*.py", "isa/tables/*.txt", "rewrite/**/*.py")
_FASTEST = 1  # of zlib's levels


@remembered
def _version() -> str:
    package = Path(rocjitsu.__file__).parent
    return cache.fingerprint(*(path.read_bytes() for glob in _SOURCES for path in sorted(package.glob(glob))))


def marked_translation(code: CodeObject, target: Target) -> bytes:
    """An object that the source's runtime loads. A refused kernel is left out, and its mark says why."""
    translation = Translation(code, target)
    patch = translation.patch
    patch.flags, patch.metadata = code.elf.header.flags, code.metadata
    for name, kernel in code.kernels.items():
        refusal = translation.refusals.get(name)
        mark = Mark(refusal.reason, refusal.pc or 0) if refusal else Mark()
        patch.descriptors[name] = mark.on(patch.descriptors[name])
        patch.at_entry(entries(kernel)[0], [mark.text])
    return patch.laid_out()


class Translator:
    """A rewriter for the driver. What it cannot translate at all is loaded as it is, and cannot be run."""

    def __init__(
        self,
        source: Target,
        target: Target,
        on_status: Callable[[str], None],
        on_warning: Callable[[str], None],
    ) -> None:
        self._source, self._target = source, target
        self._on_status, self._on_warning = on_status, on_warning
        self._lock = threading.Lock()  # so that processes which load one library translate it once

    def __call__(self, data: bytes) -> bytes:
        path = cache.root() / "translations" / cache.fingerprint(_version(), self._target.name, data)
        try:
            code = CodeObject(data)
            code.require(self._source)
            with self._lock:
                stored = cache.load(path)
                return zlib.decompress(stored) if stored else self._translate(code, path)
        except (BadCode, Refused) as error:
            self._on_warning(f"a code object cannot be translated to {self._target.name}: {error}")
            return data

    def _translate(self, code: CodeObject, path: Path) -> bytes:
        self._on_status(f"translating {len(code.kernels):,} kernels to {self._target.name}")
        try:
            translated = marked_translation(code, self._target)
        finally:
            self._on_status("")
        cache.store(path, zlib.compress(translated, _FASTEST))
        return translated
