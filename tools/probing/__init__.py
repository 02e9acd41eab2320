"""Learns what the opcode tables hold by changing the bits of instructions and reading what LLVM says."""
