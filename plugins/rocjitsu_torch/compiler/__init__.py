"""Turns operations into GPU code, in a process of its own.

`messages` and `client` are for the application. The rest runs in the compiler's process, where
Inductor and Triton can be set up for an emulator without touching the application's own use of them.
"""
