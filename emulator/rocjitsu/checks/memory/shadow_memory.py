"""Native code that works on many bytes of shadow memory at once."""

from rocjitsu.checks.memory.ranges import ShadowByte, ValidRange
from rocjitsu.engine.instrumentation import routine
from rocjitsu.ir.control import count, forever, leave, parameter, when
from rocjitsu.ir.memory import Pointer, Variable
from rocjitsu.ir.values import U8, U32
from rocjitsu.ir.vectors import every_lane

_CHUNK_BYTES = 64


def fill(memory: Pointer, size: U32, byte: int) -> None:
    """Set `size` bytes, rounded up to whole chunks."""
    for at in count(size, _CHUNK_BYTES):
        (memory + at).store(U8(byte).spread(_CHUNK_BYTES))


@routine
def extend_written_prefix() -> None:
    """Move a range's `written_prefix` on to the first byte that is not written."""
    valid = ValidRange(parameter(Pointer))
    shadow, size, prefix = valid.shadow, valid.size, Variable(valid.written_prefix)
    with when(shadow.is_null()):
        leave(U32(0))
    for step in (_CHUNK_BYTES, 1):
        with forever() as loop:
            loop.stop_if(prefix.value + step > size)
            loop.stop_if(~every_lane((shadow + prefix.value).load(U8, step) == ShadowByte.WRITTEN))
            prefix.value += step
    valid.written_prefix = prefix.value
    leave(U32(0))
