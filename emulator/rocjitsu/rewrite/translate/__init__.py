"""Translates code objects from one target to another. See docs/translate.md."""

from rocjitsu.code.code_object import CodeObject
from rocjitsu.code.garbage_collection import without_garbage_collection
from rocjitsu.code.reading import BadCode
from rocjitsu.code.translation_pairs import SOURCES, source_names, target_named
from rocjitsu.isa.features import Target
from rocjitsu.rewrite.files import Source, read, rewrite_all
from rocjitsu.rewrite.refusal import Refused
from rocjitsu.rewrite.translate.objects import ObjectTranslation
from rocjitsu.rewrite.translate.pairs import find_pair

__all__ = ["BadCode", "Refused", "translate"]


def translate(source: Source, to: str, arch: str | None = None) -> bytes:
    """Translate a file, or its bytes, to a target. A code object gives a code object, and others a bundle.

    With `arch`, only the code for that target is translated.
    """
    target = target_named(to)
    wanted = [each for each in SOURCES[target] if arch is None or arch.lower() == each.name]
    if not wanted:
        raise ValueError(f"only {source_names(target)} can be translated to {target.name}, not {arch!r}")

    def rewriter(code: CodeObject) -> bytes | None:
        return _translated(code, target) if set(code.targets) & set(wanted) else None

    return rewrite_all(read(source), rewriter, " or ".join(each.name for each in wanted))


@without_garbage_collection()
def _translated(code: CodeObject, target: Target) -> bytes:
    translation = ObjectTranslation(code, find_pair(code.target, target))
    for name in code.kernels:
        if name in translation.refusals:
            raise translation.refusals[name]
    return translation.patch.laid_out()
