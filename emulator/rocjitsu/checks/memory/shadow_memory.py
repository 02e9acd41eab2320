"""Native code that works on many bytes of shadow memory at once."""

from rocjitsu.checks.memory.ranges import ShadowByte, ValidRange
from rocjitsu.engine.instrumentation import routine
from rocjitsu.ir.control import count, forever, leave, parameter, when
from rocjitsu.ir.memory import Pointer, Variable
from rocjitsu.ir.values import U8, U32, U64, Mask
from rocjitsu.ir.vectors import any_lane, every_lane

_CHUNK_BYTES = 64
_USUAL_ALIGNMENT, _LARGE_ALIGNMENTS = 16, (32, 64, 128)
SHADOW_SLACK = _CHUNK_BYTES  # How far past its end shadow memory may be read.


def fill(memory: Pointer, size: U32, byte: int) -> None:
    """Set `size` bytes, rounded up to whole chunks."""
    for at in count(size, _CHUNK_BYTES):
        (memory + at).store(U8(byte).spread(_CHUNK_BYTES))


@routine
def may_be_padding() -> None:
    """Give 1 if the unwritten byte at an offset of some shadow memory lies where a struct's padding can.

    Padding follows a member, and ends at the next multiple of an alignment. One of more than 16 bytes is
    believed only if the struct before or after has the same hole.
    """
    shadow, size, offset = parameter(Pointer), parameter(U64), parameter(U64)

    def is_written(at: U64) -> Mask:
        return (shadow + at).load(U8) == ShadowByte.WRITTEN

    block = (shadow + (offset & -_USUAL_ALIGNMENT)).load(U8, _USUAL_ALIGNMENT)
    is_earlier = U8.each(range(_USUAL_ALIGNMENT)) < (offset % _USUAL_ALIGNMENT).to(U8)
    with when(any_lane((block == ShadowByte.WRITTEN) & is_earlier)):
        leave(U32(1))
    for alignment in _LARGE_ALIGNMENTS:
        for twin in (offset - alignment, offset + alignment):
            with when((twin < size) & is_written(offset & -alignment)):  # noqa: SIM117
                with when(is_written(twin & -alignment) & ~is_written(twin)):
                    leave(U32(1))
    leave(U32(0))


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
