"""`--check memory`: accesses outside an allocation or after its free, and uses of unwritten memory.

Bounds come from `allocations`, which native code sees as `ranges`. A range has shadow memory: one byte for
each of its own, which says whether that was written. `access_checks` holds each access to both. A wave that
reads unwritten bytes gets a `shadow_wave`, which shows whether anything depends on them: it reads
`poison` in their place. `registers` and `variables` extend this to VGPRs and `__device__` variables.
"""
