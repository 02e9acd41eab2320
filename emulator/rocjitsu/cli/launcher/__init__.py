"""The parts of `rocjitsu-run`: the user's command, and what a run prints and leaves behind."""
