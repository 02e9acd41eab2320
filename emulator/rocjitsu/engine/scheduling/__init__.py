"""Runs dispatches: which workgroups are resident, on which threads, and for how long."""
