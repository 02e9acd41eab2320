"""Compiles traces: the hot paths through a kernel's blocks, each as one function."""
