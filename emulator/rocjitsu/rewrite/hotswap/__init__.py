"""Rewrites gfx1250 code from stepping B0 to A0. See docs/gfx1250.md."""

from rocjitsu.code.reading import BadCode
from rocjitsu.isa.targets import GFX1250
from rocjitsu.rewrite.files import Source, read, rewrite_all
from rocjitsu.rewrite.hotswap.objects import for_a0
from rocjitsu.rewrite.refusal import Refused

__all__ = ["BadCode", "Refused", "hotswap"]


def hotswap(source: Source | memoryview) -> bytes:
    """The code of a file, or of its bytes, for stepping A0: a code object for one, and else a bundle."""
    data = source if isinstance(source, memoryview) else read(source)
    return rewrite_all(data, lambda code: for_a0(code) if GFX1250 in code.targets else None, GFX1250.name)
