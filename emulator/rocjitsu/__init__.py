"""Run unmodified ROCm programs with no GPU.

PYTEST_DONT_REWRITE, or a pytest that starts after this is imported would warn.
"""
