"""The commands `rocjitsu-run` and `rocjitsu`."""
