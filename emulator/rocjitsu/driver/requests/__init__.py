"""Answers to what the shim sends: system calls, notices and code objects to load."""
