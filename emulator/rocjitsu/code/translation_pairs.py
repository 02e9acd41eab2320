"""Which targets translate to which. This module loads quickly, for the sake of command lines."""

from rocjitsu.isa.features import Target
from rocjitsu.isa.targets import GFX942, GFX950, GFX1201

SOURCES = {GFX1201: (GFX942, GFX950)}
_PRODUCTS = {"r9700": GFX1201.name}


def target_named(name: str) -> Target:
    for target in SOURCES:
        if _PRODUCTS.get(name.lower(), name.lower()) == target.name:
            return target
    raise ValueError(
        f"code cannot be translated to {name!r}, only to {', '.join(each.name for each in SOURCES)}"
    )


def source_names(target: Target) -> str:
    return " or ".join(source.name for source in SOURCES[target])
