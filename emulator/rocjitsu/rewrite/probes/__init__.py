"""Places a probe in every basic block."""
