"""Runs waves as native code generated from the instruction semantics."""
