"""The part of `--check sync` that needs a shadow wave: a shuffle from an inactive lane gets poison there.

A card gives zero, and the source language promises nothing. Correct code often drops such a value unused.
"""

from rocjitsu.checks.memory.access_checks import note_unwritten_read
from rocjitsu.checks.memory.callbacks import start_shadow_wave
from rocjitsu.checks.memory.poison import SHUFFLE_POISON
from rocjitsu.checks.memory.shadow_wave import catch_up
from rocjitsu.engine.instrumentation import DryRun, OpForm, callback_body, dry_run_fields, routine
from rocjitsu.ir.control import set_bits, when
from rocjitsu.ir.values import U32, U64, Int, where
from rocjitsu.ir.vectors import pack_mask, unpack_mask


@routine
def check_shuffle(form: OpForm) -> None:
    """Start a shadow wave if some lane is about to read an inactive one."""
    with (
        callback_body(dry_run_fields(form)) as frame,
        when(frame.exec(form.config.lanes) != -1),
        when(_reading_inactive(DryRun(form, frame)) != 0, likely=False),
    ):
        start_shadow_wave(frame)


@routine
def shadow_shuffle(form: OpForm) -> None:
    with callback_body(dry_run_fields(form)) as frame:
        _, shadow = catch_up(frame, form.config.lanes)
        run = shadow.dry_run(form)
        poisoned = _reading_inactive(run)
        result = where(unpack_mask(poisoned), U32(SHUFFLE_POISON), run.result())
        shadow.write_register(run.register_offset("dst"), result, run.wave.exec)
        for lane in set_bits(poisoned):
            note_unwritten_read(frame, lane, U64(0), size=4)


def _reading_inactive(run: DryRun) -> Int:
    """The active lanes that would get zero even if every lane offered ones."""
    offered = "data" if "data" in run.wave.operands else "addr"
    return pack_mask(run.result({offered: U32(-1).spread(run.wave.lanes)}) == 0) & run.wave.exec
