"""The rule sets that write CDNA's instructions as RDNA4's, in waves of 64 lanes. Each module has one."""

from functools import reduce
from operator import or_

from rocjitsu.isa.features import Target
from rocjitsu.rewrite.translate.rule_set import RuleSet
from rocjitsu.rewrite.translate.rules import (
    atomics,
    buffers,
    conversions,
    extremes,
    indexing,
    lanes,
    matrices,
    memory,
    packed,
    scalar,
    scaled_conversions,
    sdwa,
    transposed_loads,
    vector,
)


def cdna_to_rdna(source: Target) -> RuleSet:
    """All the rules for one source."""
    alu = (conversions, extremes, indexing, lanes, packed, scalar, scaled_conversions, sdwa, vector)
    accesses = (atomics, buffers, memory, transposed_loads)
    rules: RuleSet = reduce(or_, (module.rules for module in alu + accesses), matrices.rules_for(source))
    return rules | conversions.fnuz_refusals if source.has_fnuz_fp8 else rules
