"""The environment behind `containers/run`. It runs before anything is installed: standard library only."""
