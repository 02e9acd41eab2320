"""Asks LLVM 22 what instructions are. The table generator and the tests both take its word."""

import ctypes
import re
import subprocess
from collections.abc import Sequence
from functools import cache

TRIPLE = "amdgcn-amd-amdhsa"
_TEXT_BYTES = 1024


def survives_literal(name: str) -> bool:
    """LLVM 22's disassembler crashes on a barrier's number as a literal."""
    return "barrier" not in name


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL("libLLVM-22.so")
    for part in ("TargetInfo", "TargetMC", "Disassembler"):
        getattr(library, f"LLVMInitializeAMDGPU{part}")()
    pointer, text, size = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_size_t
    library.LLVMCreateDisasmCPUFeatures.restype = pointer
    library.LLVMCreateDisasmCPUFeatures.argtypes = [text, text, text, pointer, ctypes.c_int, pointer, pointer]
    library.LLVMDisasmInstruction.restype = size
    library.LLVMDisasmInstruction.argtypes = [pointer, text, size, size, text, size]
    return library


class Llvm:
    """The assembler and disassembler of one target and wave size."""

    def __init__(self, target: str, lanes: int) -> None:
        self._target = target
        self._features = f"+wavefrontsize{lanes}"
        if target.startswith("gfx12"):  # by default LLVM 22 overlooks their halves of registers
            self._features += ",+real-true16"
        self._text = ctypes.create_string_buffer(_TEXT_BYTES)
        self._context = _library().LLVMCreateDisasmCPUFeatures(
            TRIPLE.encode(), target.encode(), self._features.encode(), None, 0, None, None
        )

    def disassemble(self, data: bytes) -> tuple[str, int]:
        """The text and size of the first instruction, or ("", 0).

        This calls the library behind llvm-mc and llvm-objdump, as each question depends on the last answer.
        """
        size = _library().LLVMDisasmInstruction(self._context, data, len(data), 0, self._text, _TEXT_BYTES)
        return (self._text.value.decode().strip(), size) if size else ("", 0)

    def assemble(self, lines: Sequence[str]) -> list[bytes | None]:
        """The bytes of each line, or None where llvm-mc refuses it."""
        command = ["llvm-mc-22", f"-triple={TRIPLE}", f"-mcpu={self._target}", f"-mattr={self._features}"]
        source = "".join(f"line{index}:\n{line}\n\n" for index, line in enumerate(lines)) + "end:\n"
        result = subprocess.run([*command, "-show-encoding"], input=source, capture_output=True, text=True)
        if not result.stdout.rstrip().endswith("end:"):
            raise RuntimeError(f"llvm-mc-22 stopped early: {result.stderr[-2000:]}")
        answers = dict(re.findall(r"^(line\d+):\n.*; encoding: \[(.*)\]", result.stdout, re.MULTILINE))
        encodings = (answers.get(f"line{index}") for index in range(len(lines)))
        return [bytes(int(byte, 16) for byte in each.split(",")) if each else None for each in encodings]


llvm = cache(Llvm)
