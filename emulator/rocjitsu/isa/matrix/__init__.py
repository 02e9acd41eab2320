"""Matrix instructions: which there are, and where their elements lie in registers."""
