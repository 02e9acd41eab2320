"""How LLVM's assembly writes each part of an instruction. The opcode tables name the styles here."""
