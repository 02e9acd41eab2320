"""One line on the terminal that says what a long wait is for.

The command writes to the same terminal behind our back. So the line takes the bottom row out of the
scrolling region, as apt's progress bar does, and each write leaves the cursor where it was.
"""

import os

from rocjitsu.gpu.activity import GpuActivity
from rocjitsu.host import text

TICK_SECONDS = 0.25

_TICKS_BEFORE_SHOWING = 2
_TICKS_BEFORE_HIDING = 4  # so that a series of short compiles does not flicker
_FEWEST_ROWS = 4

_SAVE_CURSOR = "\x1b7"
_RESTORE_CURSOR = "\x1b8"
_SCROLL_IF_AT_BOTTOM = "\x1bD\x1b[A"  # down and up again; unlike a newline, this keeps the column
_SCROLL_ALL_ROWS = "\x1b[r"
_ERASE_ROW = "\x1b[2K"
_ERASE_FROM_CURSOR_DOWN = "\x1b[J"
_DIM = "\x1b[0;2m"
_WRAP_OFF = "\x1b[?7l"
_WRAP_ON = "\x1b[?7h"


def describe(activity: GpuActivity) -> str:
    """What is keeping the emulator busy, or "" if nothing is."""
    if status := activity.status:
        return status
    if kernel := activity.running:
        progress = f"{kernel.workgroups_started:,} of {kernel.workgroups:,} workgroups"
        return f"{kernel.seconds:.0f} s, {progress}: {kernel.name}"
    return ""


class StatusLine:
    """The bottom row of the terminal, which is shown only while the emulator stays busy."""

    def __init__(self, activity: GpuActivity) -> None:
        self._activity = activity
        self._row = 0  # the row that is taken, if any
        self._busy_ticks = 0
        self._idle_ticks = 0

    def tick(self) -> None:
        """Shows, updates or hides the line. Call this every TICK_SECONDS."""
        if self._row and self._row != _size_of_own_terminal()[1]:
            self.hide()
        if description := describe(self._activity):
            self._busy_ticks += 1
            self._idle_ticks = 0
            if self._busy_ticks >= _TICKS_BEFORE_SHOWING:
                self._show(description)
        else:
            self._idle_ticks += 1
            if self._idle_ticks >= _TICKS_BEFORE_HIDING:
                self._busy_ticks = 0
                self.hide()

    def hide(self) -> None:
        if self._row:
            # After a resize, all that is known of the line's place is that it lies below the cursor.
            text.write(f"{_SAVE_CURSOR}{_SCROLL_ALL_ROWS}{_RESTORE_CURSOR}{_ERASE_FROM_CURSOR_DOWN}")
            self._row = 0

    def _show(self, description: str) -> None:
        columns, rows = _size_of_own_terminal()
        if rows < _FEWEST_ROWS:
            return
        line = f"rocjitsu: {text.printable(description[:columns])}"[:columns]
        make_room = "" if self._row else _SCROLL_IF_AT_BOTTOM
        take_row = f"\x1b[1;{rows - 1}r\x1b[{rows}H{_ERASE_ROW}"
        text.write(f"{make_room}{_SAVE_CURSOR}{take_row}{_DIM}{_WRAP_OFF}{line}{_WRAP_ON}{_RESTORE_CURSOR}")
        self._row = rows


def _size_of_own_terminal() -> tuple[int, int]:
    """The columns and rows, or zeros unless this is the foreground job of a capable terminal."""
    try:
        if os.environ.get("TERM", "dumb") != "dumb" and os.tcgetpgrp(text.STANDARD_ERROR) == os.getpgrp():
            columns, rows = os.get_terminal_size(text.STANDARD_ERROR)
            return columns, rows
    except OSError:
        pass
    return 0, 0
