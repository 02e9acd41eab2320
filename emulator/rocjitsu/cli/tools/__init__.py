"""The subcommands of `rocjitsu`, a module for each."""
