"""Runs other projects' own test suites on the emulator."""
