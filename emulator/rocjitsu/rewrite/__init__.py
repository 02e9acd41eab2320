"""Rewrites code objects. See docs/instrument.md."""
