"""Builds the translation pairs that `code.translation_pairs` lists."""

from functools import cache

from rocjitsu.isa.features import Generation, Target
from rocjitsu.rewrite.translate.gfx12.constant_bus import within_limits
from rocjitsu.rewrite.translate.gfx12.startup import Gfx12Startup
from rocjitsu.rewrite.translate.gfx12.waits import Gfx12Scoreboard
from rocjitsu.rewrite.translate.pair import TranslationPair
from rocjitsu.rewrite.translate.rules import cdna_to_rdna
from rocjitsu.rewrite.translate.rules.modes import without_cdna_modes


def _cdna_to_gfx12(source: Target, target: Target) -> TranslationPair:
    return TranslationPair(
        source,
        target,
        adapt=without_cdna_modes,
        rules=cdna_to_rdna(source),
        legalize=within_limits,
        waits=Gfx12Scoreboard.idle,
        startup=Gfx12Startup(target),
    )


_BUILDERS = {(Generation.GFX9, Generation.GFX12): _cdna_to_gfx12}


@cache
def find_pair(source: Target, target: Target) -> TranslationPair:
    return _BUILDERS[source.generation, target.generation](source, target)
