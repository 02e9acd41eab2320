"""Translates code objects from one target to another. See docs/translate.md."""

from rocjitsu.code.code_object import CodeObject
from rocjitsu.code.reading import BadCode
from rocjitsu.code.translation_pairs import SOURCES, source_names, target_named
from rocjitsu.isa.targets import Target
from rocjitsu.rewrite.files import Source, read, rewrite_all
from rocjitsu.rewrite.refusal import Refused
from rocjitsu.rewrite.translate.objects import Translation

__all__ = ["BadCode", "Refused", "translate"]


def translate(source: Source | memoryview, to: str) -> bytes:
    """The code of a file, or of its bytes, for another target: a code object for one, and else a bundle."""
    target = target_named(to)
    data = source if isinstance(source, memoryview) else read(source)
    return rewrite_all(data, lambda code: _translated(code, target), source_names(target))


def _translated(code: CodeObject, target: Target) -> bytes | None:
    if not set(code.targets) & set(SOURCES[target]):
        return None
    translation = Translation(code, target)
    for name in code.kernels:
        if name in translation.refusals:
            raise translation.refusals[name]
    return translation.patch.laid_out()
