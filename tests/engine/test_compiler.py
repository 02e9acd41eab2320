"""What the speed of generated code relies on LLVM to do."""

import pytest

from rocjitsu.engine.native.compiler import compile_ir
from rocjitsu.engine.native.host import AVX2, HostCpu
from rocjitsu.engine.native.linker import Image
from rocjitsu.ir.control import parameter
from rocjitsu.ir.function import IrFunction
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import U32

AND_RSP = bytes.fromhex("4883e4")


@pytest.mark.parametrize("host", [AVX2, HostCpu("x86-64-v4", 512)], ids=["avx2", "avx512"])
@pytest.mark.parametrize(("registers", "spills"), [(1, False), (10, True)])
def test_only_code_that_spills_aligns_its_stack(host, registers, spills):
    function = IrFunction(host.vector_bits)
    with function.writing():
        memory = parameter(Pointer)
        for value in [memory.load(U32, 64, volatile=True) for _ in range(registers)]:
            memory.store(value, volatile=True)
    code = Image.from_object(compile_ir(function.text(), host, optimized=True)).code
    assert (AND_RSP + bytes([256 - host.vector_bits // 8]) in code) == spills
