"""Runs a pytest suite on the emulator, and fails the tests that cause findings. See docs/pytest.md."""
