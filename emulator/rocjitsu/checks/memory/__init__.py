"""`--check memory`: accesses outside an allocation or after its end of life, and uses of unwritten memory."""
