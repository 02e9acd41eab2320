"""Which targets translate to which. Command lines read this list without loading the translator."""

from rocjitsu.hardware.models import MODELS
from rocjitsu.isa.features import Target
from rocjitsu.isa.targets import GFX942, GFX950, GFX1201

SOURCES = {GFX1201: (GFX942, GFX950)}  # by the target that they translate to


def target_named(name: str) -> Target:
    """The target of a translation, by its own name or a product's. Raises ValueError for any other name."""
    targets = {target.name: target for target in SOURCES}
    products = {model.product: model.target for model in MODELS if model.target in SOURCES}
    if target := (targets | products).get(name.lower()):
        return target
    raise ValueError(f"code cannot be translated to {name!r}, only to {', '.join(targets)}")


def source_names(target: Target) -> str:
    return " or ".join(source.name for source in SOURCES[target])
