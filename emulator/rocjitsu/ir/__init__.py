"""Typed values whose operations emit LLVM IR, so that native code can be written as ordinary Python."""
