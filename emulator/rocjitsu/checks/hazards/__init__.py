"""Finds registers that are used before the wait that makes them safe.

The rules are in `scoreboard`, which works on `summaries` of instructions. `lint/` applies them to every path
through a file's code, and `runtime/` to the paths that waves take.
"""
