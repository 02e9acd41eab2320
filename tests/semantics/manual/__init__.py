"""What the ALU instructions compute, in plain Python, after the pseudocode of AMD's ISA manuals."""

from semantics.manual import floating, integer, scalar
from semantics.manual.table import MEANINGS

__all__ = ["MEANINGS", "floating", "integer", "scalar"]
