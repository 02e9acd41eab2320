"""A vLLM platform for the emulated GPU.

Importing this package changes nothing. vLLM learns of it from the metadata in `startup/`, a folder
that only rocjitsu-run puts on the path.

PYTEST_DONT_REWRITE, or a pytest that starts after this is imported would warn.
"""
