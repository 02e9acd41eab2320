"""A vLLM platform for the emulated GPU.

Importing this package changes nothing. vLLM learns of it from the metadata in `startup/`, a folder
that only rocjitsu-run puts on the path.
"""
