"""Generates the native function that runs each form of instruction."""
