"""From LLVM IR to code that this process can call, by way of the cache."""
