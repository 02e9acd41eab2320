"""Turns a kernel's machine code into threaded code as waves reach it, and speeds up the hot blocks."""
