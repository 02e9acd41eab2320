"""Reads GPU code: code objects, the files that hold them, kernel descriptors, control flow and liveness."""
