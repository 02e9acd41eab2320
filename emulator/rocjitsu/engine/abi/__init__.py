"""What Python and generated code agree on: structures in memory, and how each calls the other."""
