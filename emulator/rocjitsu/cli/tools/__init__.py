"""The subcommands of `rocjitsu`, a module for each."""

BAD_INPUT = 2  # the exit status
