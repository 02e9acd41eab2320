"""Device "cuda" for a stock PyTorch wheel, on the real HIP runtime.

Importing this package changes nothing. Under rocjitsu-run, `startup/sitecustomize.py` calls
`activation.watch_imports` when the application first looks for torch or Triton.

PYTEST_DONT_REWRITE, or a pytest that starts after this is imported would warn.
"""
