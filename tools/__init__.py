"""Programs for developing rocjitsu. Run them from the checkout, as `python -m tools.NAME`."""
