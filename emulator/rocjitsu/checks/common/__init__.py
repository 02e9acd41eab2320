"""What the checks share: memory for their state, numbered instructions, and the counting of reports."""
