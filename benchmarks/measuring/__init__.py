"""The parts of benchmarks/run.py. Each section is a function that takes an emulator and yields figures."""
