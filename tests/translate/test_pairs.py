"""Translation pairs, and the rule sets that they are made of."""

import sys
from dataclasses import replace

import pytest

from rocjitsu.code.translation_pairs import SOURCES, target_named
from rocjitsu.isa.targets import GFX942, GFX950, GFX1201
from rocjitsu.rewrite.translate.emitted import Untranslatable
from rocjitsu.rewrite.translate.lowering import lower
from rocjitsu.rewrite.translate.pair import KernelSetting
from rocjitsu.rewrite.translate.pairs import find_pair
from rocjitsu.rewrite.translate.rule_set import RuleSet
from support.bench import assemble
from support.running import execute


def mnemonics(pair, text):
    ops = lower(pair, KernelSetting(None), assemble(text, pair.source), None, 0, lambda: 0)
    return [op.instruction.name for op in ops]


def test_every_listed_pair_can_be_built():
    for target, sources in SOURCES.items():
        for source in sources:
            assert mnemonics(find_pair(source, target), "s_endpgm") == ["s_endpgm"]


def test_a_rule_belongs_to_its_pair_alone():
    usual, own = find_pair(GFX950, GFX1201), RuleSet()
    own.add("s_endpgm")(lambda out, instruction: out.emit("s_trap", 2))
    assert mnemonics(replace(usual, rules=usual.rules | own), "s_endpgm") == ["s_trap"]
    assert mnemonics(usual, "s_endpgm") == ["s_endpgm"]


def test_a_refusal_belongs_to_its_pair_alone():
    with pytest.raises(Untranslatable, match="FNUZ"):
        mnemonics(find_pair(GFX942, GFX1201), "v_cvt_f32_fp8 v1, v2")
    assert mnemonics(find_pair(GFX950, GFX1201), "v_cvt_f32_fp8 v1, v2") == ["v_cvt_f32_fp8"]


def test_two_rules_for_one_mnemonic_are_an_error():
    other = RuleSet()
    other.add("s_barrier")(print)
    with pytest.raises(ValueError, match="s_barrier has two rules"):
        _ = find_pair(GFX950, GFX1201).rules | other
    with pytest.raises(ValueError, match="s_barrier has two rules"):
        other.add("s_barrier")(print)


def test_a_target_is_known_by_its_product_in_any_case():
    assert target_named("R9700") is target_named("GFX1201") is GFX1201
    with pytest.raises(ValueError, match="'mi300x', only to gfx1201"):
        target_named("mi300x")


def test_the_list_of_pairs_loads_no_translator():
    program = "import sys, rocjitsu.code.translation_pairs; print(*sys.modules)"
    loaded = set(execute(sys.executable, "-c", program).stdout.split())
    assert "rocjitsu.code.translation_pairs" in loaded
    assert loaded.isdisjoint({"rocjitsu.rewrite", "rocjitsu.isa.semantics", "rocjitsu.isa.opcodes"})
