"""`--check races`: accesses of two waves to the same bytes, with nothing to say which comes first."""
