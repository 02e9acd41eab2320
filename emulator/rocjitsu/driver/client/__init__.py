"""Reaching an application's process: through the shim in it, or through /proc."""
