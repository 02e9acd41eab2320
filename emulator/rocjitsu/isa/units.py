"""The encodings that each of a wave's execution units takes, by their names in `Instruction.encoding`."""

SCALAR_ALU = frozenset({"SOP1", "SOP2", "SOPC", "SOPK", "SOPP"})
SCALAR = SCALAR_ALU | {"SMEM"}
VECTOR_ALU = frozenset({"VOP1", "VOP2", "VOPC", "VOP3", "VOP3P", "VOPD", "VOPD3", "VINTERP"})
FLAT_FAMILY = frozenset({"FLAT", "GLOBAL", "SCRATCH"})
BUFFERS = frozenset({"MUBUF", "MTBUF"})
VECTOR_MEMORY = FLAT_FAMILY | BUFFERS
IMAGES = frozenset({"MIMG", "VIMAGE", "VSAMPLE"})
