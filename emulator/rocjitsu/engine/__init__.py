"""Runs waves as native code that is generated from the instructions' definitions.

`engine.py` is the entry point, and `launch.py` has what goes in and what comes out. Each folder imports
only from those after it: scheduling, instrumentation, jit, handlers, machine, accesses, abi, native.
"""
