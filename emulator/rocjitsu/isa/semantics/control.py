"""Program flow, hardware registers, clocks and messages."""

from collections.abc import Callable

from rocjitsu.ir.memory import fence
from rocjitsu.ir.values import U32, U64, Mask, where
from rocjitsu.isa.apertures import LDS_APERTURE, SCRATCH_APERTURE
from rocjitsu.isa.instruction import Register
from rocjitsu.isa.semantics.definitions import Flow, effect, no_effect
from rocjitsu.isa.semantics.mode import GPR_INDEXING, VECTOR_SKIP
from rocjitsu.isa.semantics.wave import Pause, Unsupported, Wave

_DEBUG_TRAP = 3
_MESSAGE_INTERRUPT = 1
_REAL_TIME_TICK_NANOSECONDS = 10

# Every instruction completes before the next starts and memory has no caches, so these have nothing to do.
no_effect("s_nop", "v_nop", "ds_nop", "s_waitcnt", "s_wakeup", "s_setprio", "v_clrexcp")
no_effect("s_icache_inv", "s_dcache_inv", "s_dcache_inv_vol", "s_dcache_wb", "s_dcache_wb_vol")
no_effect("s_dcache_discard", "s_dcache_discard_x2", "s_atc_probe", "s_atc_probe_buffer")
no_effect("s_incperflevel", "s_decperflevel", "s_ttracedata")
# These branch only under a debugger.
no_effect(
    "s_cbranch_cdbgsys", "s_cbranch_cdbguser", "s_cbranch_cdbgsys_or_user", "s_cbranch_cdbgsys_and_user"
)


@effect("buffer_wbl2", "buffer_inv", "buffer_invl2", "buffer_wbinvl1", "buffer_wbinvl1_vol")
def order_memory(wave: Wave) -> None:
    fence()


@effect("s_branch", flow=Flow.BRANCH, condition=lambda wave: Mask(True))
@effect("s_cbranch_scc0", flow=Flow.BRANCH, condition=lambda wave: ~wave.get_scc())
@effect("s_cbranch_scc1", flow=Flow.BRANCH, condition=lambda wave: wave.get_scc())
@effect(
    "s_cbranch_vccz", flow=Flow.BRANCH, condition=lambda wave: wave.get(Register.VCC, wave.mask_type) == 0
)
@effect(
    "s_cbranch_vccnz", flow=Flow.BRANCH, condition=lambda wave: wave.get(Register.VCC, wave.mask_type) != 0
)
@effect("s_cbranch_execz", flow=Flow.BRANCH, condition=lambda wave: wave.exec == 0)
@effect("s_cbranch_execnz", flow=Flow.BRANCH, condition=lambda wave: wave.exec != 0)
def branch(wave: Wave, condition: Callable[[Wave], Mask]) -> None:
    wave.branch(condition(wave))


@effect("s_call_b64", flow=Flow.BRANCH)
def call(wave: Wave) -> None:
    wave.write("dst", wave.next_pc())
    wave.branch(Mask(True))


@effect("s_getpc_b64", flow=Flow.ELSEWHERE)
def get_pc(wave: Wave) -> None:
    wave.write("dst", wave.next_pc())
    wave.branch(Mask(False))


@effect("s_setpc_b64", flow=Flow.ELSEWHERE)
def set_pc(wave: Wave) -> None:
    wave.jump(wave.read("src0", U64))


@effect("s_swappc_b64", flow=Flow.ELSEWHERE)
def swap_pc(wave: Wave) -> None:
    destination = wave.read("src0", U64)
    wave.write("dst", wave.next_pc())
    wave.jump(destination)


@effect("s_barrier", flow=Flow.ELSEWHERE, reason=Pause.BARRIER)
@effect("s_sleep", flow=Flow.ELSEWHERE, reason=Pause.SLEEP)
def pause(wave: Wave, reason: Pause) -> None:
    wave.pause(reason)


@effect("s_endpgm", "s_endpgm_saved", flow=Flow.ELSEWHERE)
def end(wave: Wave) -> None:
    wave.end()


@effect("s_trap", flow=Flow.ELSEWHERE, fixed_immediate=True)
def trap(wave: Wave) -> None:
    # With no debugger attached, the trap handler returns from a debug trap.
    if wave.operands["imm"].value & 0xFF == _DEBUG_TRAP:
        wave.branch(Mask(False))
    else:
        wave.trap()


@effect("s_sethalt", flow=Flow.ELSEWHERE, fixed_immediate=True)
def halt(wave: Wave) -> None:
    if wave.operands["imm"].value & 1:
        wave.trap()
    else:
        wave.branch(Mask(False))


@effect("s_sendmsg", fixed_immediate=True)
def send_message(wave: Wave) -> None:
    if (message := wave.operands["imm"].value) != _MESSAGE_INTERRUPT:
        raise Unsupported(f"with message {message}")
    wave.interrupt(wave.get(Register.M0, U32))


@effect("s_memtime", tick=1)
@effect("s_memrealtime", tick=_REAL_TIME_TICK_NANOSECONDS)
def read_clock(wave: Wave, tick: int) -> None:
    wave.write("dst", wave.nanoseconds() // tick)


def _status(wave: Wave) -> U32:
    flags = {0: wave.get_scc(), 9: wave.exec == 0, 10: wave.get(Register.VCC, wave.mask_type) == 0}
    status = U32(1 << 16)  # the wave is valid
    for position, flag in flags.items():
        status |= flag.to(U32) << position
    return status


_MODE = 1
_HARDWARE_REGISTERS: dict[int, Callable[[Wave], U32]] = {
    _MODE: lambda wave: wave.get_mode(),
    2: _status,
    3: lambda wave: U32(0),  # TRAPSTS: exceptions are not recorded
    4: lambda wave: wave.wave_index() & 15,  # HW_ID
    7: lambda wave: U32(0),  # IB_STS: nothing is ever outstanding
    15: lambda wave: U32(LDS_APERTURE >> 32 | SCRATCH_APERTURE >> 48),  # SH_MEM_BASES
    20: lambda wave: U32(0),  # XCC_ID
}


def _hardware_field(wave: Wave) -> tuple[int, int, int]:
    """The register, lowest bit and width that the immediate names."""
    field = wave.operands["imm"].value
    lowest = field >> 6 & 31
    return field & 63, lowest, min((field >> 11 & 31) + 1, 32 - lowest)


@effect("s_getreg_b32", fixed_immediate=True)
def get_hardware_register(wave: Wave) -> None:
    register, lowest, width = _hardware_field(wave)
    if register not in _HARDWARE_REGISTERS:
        raise Unsupported(f"of hardware register {register}")
    wave.write("dst", _HARDWARE_REGISTERS[register](wave).field(lowest, width))


def _change_mode(wave: Wave, changed: int, bits: U32) -> None:
    # Code is translated for one mode, so the wave goes on in the translation for its new one.
    wave.jump(wave.next_pc(), wave.get_mode() & ~changed | bits & changed)


@effect("s_setreg_b32", "s_setreg_imm32_b32", flow=Flow.ELSEWHERE, fixed_immediate=True)
def set_hardware_register(wave: Wave) -> None:
    register, lowest, width = _hardware_field(wave)
    if register != _MODE:
        raise Unsupported(f"of hardware register {register}")
    _change_mode(wave, (1 << width) - 1 << lowest, wave.read("src0", U32) << lowest)


@effect("s_setvskip", flow=Flow.ELSEWHERE)
def set_vector_skip(wave: Wave) -> None:
    _change_mode(wave, VECTOR_SKIP, where(wave.read("src0", U32).bit(wave.read("src1", U32)), U32(-1), 0))


def _set_m0_field(wave: Wave, lowest: int, width: int, value: U32) -> None:
    field = (1 << width) - 1 << lowest
    wave.set(Register.M0, wave.get(Register.M0, U32) & ~field | value << lowest & field)


@effect("s_set_gpr_idx_idx")
def set_register_index(wave: Wave) -> None:
    _set_m0_field(wave, 0, 8, wave.read("src0", U32))


@effect("s_set_gpr_idx_mode")
def choose_indexed_operands(wave: Wave) -> None:
    _set_m0_field(wave, 12, 4, wave.read("imm" if "imm" in wave.operands else "src1", U32))


@effect("s_set_gpr_idx_on", flow=Flow.ELSEWHERE)
def start_register_indexing(wave: Wave) -> None:
    set_register_index(wave)
    choose_indexed_operands(wave)
    _change_mode(wave, GPR_INDEXING, U32(-1))


@effect("s_set_gpr_idx_off", flow=Flow.ELSEWHERE)
def stop_register_indexing(wave: Wave) -> None:
    _change_mode(wave, GPR_INDEXING, U32(0))
