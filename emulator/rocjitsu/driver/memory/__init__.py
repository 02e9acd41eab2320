"""Buffers, and where each process and its GPUs see them."""
