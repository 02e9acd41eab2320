"""The `Wave` that definitions run on, composed of a register file, a memory port and a control unit.

Each tier of the engine, and the dry-run evaluator, is one choice of those three.
"""
