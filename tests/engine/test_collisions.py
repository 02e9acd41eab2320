"""The engine's tables never give one thing in place of another."""

import pytest

from rocjitsu.engine.accesses.tlb import refill_tlb as first_of_its_name
from rocjitsu.engine.jit.decoding import OpDecoder
from rocjitsu.engine.machine.forms import WaveConfig
from rocjitsu.engine.native.host import AVX2
from rocjitsu.engine.native.library import RoutineLibrary, routine
from rocjitsu.isa.semantics.mode import USUAL_MODE
from rocjitsu.isa.targets import GFX950, GFX1250
from support.bench import assemble


def test_two_routines_cannot_share_a_name():
    def refill_tlb():
        pass

    assert first_of_its_name().writer == refill_tlb.__name__
    with pytest.raises(
        ValueError, match=r"rocjitsu\.engine\.accesses\.tlb and .* both have a routine refill_tlb"
    ):
        routine(refill_tlb)


@pytest.mark.parametrize(
    ("target", "name", "operands"),
    [
        (GFX950, "v_mfma_scale_f32_16x16x128_f8f6f4", "v[0:3], v[8:15], v[16:23], v[0:3], v24, v25"),
        (GFX1250, "v_wmma_scale_f32_16x16x128_f8f6f4", "v[0:7], v[8:23], v[24:39], v[0:7], v40, v42"),
        (GFX1250, "v_wmma_scale16_f32_16x16x128_f8f6f4", "v[0:7], v[8:23], v[24:39], v[0:7], s[0:1], s[2:3]"),
    ],
    ids=lambda value: value if str(value).startswith("v_") else "",
)
def test_a_lone_prefix_does_not_hide_the_instruction_that_it_starts(target, name, operands, monkeypatch):
    library = RoutineLibrary(AVX2, print)
    monkeypatch.setattr(library, "address", lambda wanted: 0)  # nothing runs, so nothing need be compiled
    decoder = OpDecoder(library, WaveConfig(target, target.lanes, USUAL_MODE, fast_paths=True), frozenset())
    whole = assemble(f"{name} {operands}", target)
    assert "ld_scale" in decoder.at(whole[:8] + assemble("s_nop 0\ns_endpgm", target), 0).problem
    op = decoder.at(whole, 0)
    assert (op.instruction.name, op.code, op.problem) == (name, whole, "")
