"""Differential tests: straight-line code runs on its own target and, translated, on gfx1201."""

import numpy as np

from rocjitsu.code.modes import indexing_after
from rocjitsu.isa.decode import decode
from rocjitsu.isa.effects import registers
from rocjitsu.isa.instruction import Kind
from rocjitsu.isa.printer import assembly
from rocjitsu.isa.targets import GFX950, GFX1201
from rocjitsu.rewrite.translate.lowering import lower
from rocjitsu.rewrite.translate.pair import KernelSetting
from rocjitsu.rewrite.translate.pairs import find_pair
from semantics.numbers import F16, F32, F64, samples
from support.bench import Bench, Registers
from support.running import execute

MEMORY, MEMORY_BYTES = 0x5000_0000_0000, 1 << 15
FIRST_AGPR = 176
SPARE_VECTORS = registers(Kind.VGPR, 112, 40)
SPARE = SPARE_VECTORS | registers(Kind.SGPR, 56, 16)
_EDGES = [0, 1, 2, 31, 32, 0x7FFF, 0x8000, 0xFFFF, 0x8000_8000, 0x7FFF_FFFF, 0x8000_0000, 0xFFFF_FFFF]


def translated(code, source=GFX950, spare=SPARE, **modes):
    pair, setting, ops, indexed = find_pair(source, GFX1201), KernelSetting(FIRST_AGPR, **modes), [], None
    while code:
        instruction = decode(source, code)
        ops += lower(pair, setting, code[: instruction.size], indexed, spare, lambda: 0)
        indexed, code = indexing_after(instruction, indexed), code[instruction.size :]
    (with_waits,), _ = pair.waits(GFX1201, ops).insert_waits([ops])
    return with_waits


def listing(code):
    lines = []
    while code:
        instruction = decode(GFX1201, code, lanes=64)
        lines.append(assembly(GFX1201, instruction))
        code = code[instruction.size :]
    return lines


def assert_llvm_accepts(code):
    """LLVM's assembler knows the rules for operands, such as how many may be scalar."""
    assembler = ("llvm-mc-22", "-triple=amdgcn-amd-amdhsa", "-mcpu=gfx1201", "-mattr=+wavefrontsize64")
    execute(*assembler, input="\n".join(listing(code)))


def edge_case_registers(seed, waves=3):
    """Integers at their limits and floats of every class. The last wave has some lanes off."""
    random, before = np.random.default_rng(seed), Registers.zeros(waves)
    halves = np.array(samples(F16), np.uint16).view(np.uint32)
    doubles = (np.array(samples(F64), np.uint64) >> np.uint64(32)).astype(np.uint32)
    noise = random.integers(0, 1 << 32, 2048)
    pool = np.concatenate([samples(F32), halves, doubles[:1024], _EDGES * 100, noise]).astype(np.uint32)
    for bank in (before.v, before.s):
        bank[:] = random.choice(pool, bank.shape)
    before.vcc[:], before.exec[-1] = random.integers(0, 1 << 64, waves, np.uint64), 0x9D3F_70E5_A6C1_FB4D
    before.scc[:] = np.arange(waves) % 2
    return before


def final_state(target, code, before, **options):
    """The registers and the memory that some code leaves."""
    bench = Bench(target, 64)
    memory = np.random.default_rng(1).standard_normal(MEMORY_BYTES // 2).astype(np.float16).view(np.uint32)
    bench.place(memory, MEMORY)
    after = bench.run_waves(code, before, **{"lds_bytes": 1 << 16, "scratch_bytes": 256} | options)
    return {**after._asdict(), "memory": memory}


def _without_payloads(dwords, kind):
    floats = dwords.view(kind).copy()
    floats[np.isnan(floats)] = np.nan
    return floats.view(np.uint32)


def assert_same(found, expected, label="", nan_of=None):
    """A translation may pass on another of several NaNs, so all NaNs of the type `nan_of` are equal."""
    for name, wanted in expected.items():
        got = found[name]
        if nan_of and name in ("v", "memory"):
            got, wanted = (
                _without_payloads(x.swapaxes(1, -1).copy() if x.ndim > 1 else x, nan_of)
                for x in (got, wanted)
            )
        if not np.array_equal(got, wanted):
            at = tuple(np.argwhere(got != wanted)[0].tolist())
            raise AssertionError(f"{label}: {name}{list(at)} is {got[at]:#x}, not {wanted[at]:#x}")


def check(text, before=None, source=GFX950, spare=SPARE, **options):
    """Hold the translation of some assembly to the original, and give what they leave."""
    before, code = before or edge_case_registers(0), Bench(source).code(text)
    expected = final_state(source, code, before, **options)
    modes = {"ieee_mode": options.get("ieee", True)}
    assert_same(final_state(GFX1201, translated(code, source, spare, **modes), before, **options), expected)
    return expected
