"""The AMDGPU instruction sets: how instructions are encoded and what they mean."""
