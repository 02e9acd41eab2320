"""The stand-in for the files of /sys and /dev by which the runtime finds its GPUs."""
