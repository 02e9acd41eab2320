"""Edits a linked code object as its linker might have made it."""
