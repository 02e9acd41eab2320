"""The emulated kernel driver that ROCr talks to."""
