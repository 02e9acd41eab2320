"""Translates the code objects that a program loads, for `rocjitsu-run --translate-to`."""

import threading
from collections.abc import Callable

from rocjitsu.code.code_object import CodeObject
from rocjitsu.code.flow import entries
from rocjitsu.code.garbage_collection import without_garbage_collection
from rocjitsu.code.reading import BadCode
from rocjitsu.code.translation_mark import Mark
from rocjitsu.isa.features import Target
from rocjitsu.rewrite.refusal import Refused
from rocjitsu.rewrite.stored import stored
from rocjitsu.rewrite.translate.objects import ObjectTranslation
from rocjitsu.rewrite.translate.pair import TranslationPair
from rocjitsu.rewrite.translate.pairs import find_pair


@without_garbage_collection()
def marked_translation(code: CodeObject, pair: TranslationPair) -> bytes:
    """A translation that the source's runtime loads. A refused kernel is left out, and its mark says why."""
    translation = ObjectTranslation(code, pair)
    patch = translation.patch
    patch.flags, patch.metadata = code.elf.header.flags, code.metadata
    for name, kernel in code.kernels.items():
        refusal = translation.refusals.get(name)
        mark = Mark(refusal.reason, refusal.pc or 0) if refusal else Mark()
        patch.descriptors[name] = mark.on(patch.descriptors[name])
        patch.at_entry(entries(kernel)[0], [mark.text])
    return patch.laid_out()


class Translator:
    """The driver's rewriter. An object that it cannot translate is loaded as it is, and cannot be run."""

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
        try:
            code = CodeObject(data)
            code.require(self._source)
            with self._lock:
                return stored("translations", [self._target.name, data], lambda: self._translate(code))
        except (BadCode, Refused) as error:
            self._on_warning(f"a code object cannot be translated to {self._target.name}: {error}")
            return data

    def _translate(self, code: CodeObject) -> bytes:
        self._on_status(f"translating {len(code.kernels):,} kernels to {self._target.name}")
        try:
            return marked_translation(code, find_pair(code.target, self._target))
        finally:
            self._on_status("")
