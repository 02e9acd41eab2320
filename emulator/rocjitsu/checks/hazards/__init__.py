"""Registers that are used before the wait that makes them safe. `lint` and `watcher` share `rules`."""
