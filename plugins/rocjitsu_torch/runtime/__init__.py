"""What the Python half of `torch.cuda` expects from the native half of a ROCm build.

Each module's `NATIVE` holds the names that cuda_module.py puts in `torch._C` for it.
"""
