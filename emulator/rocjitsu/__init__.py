"""Run unmodified ROCm programs with no GPU."""
