"""Lets a rewriter replace the code objects that the runtime is about to load."""

import errno
from collections.abc import Callable

from rocjitsu.driver.client.channel import Channel
from rocjitsu.driver.errors import Refused
from rocjitsu.memory import memfd

MAX_CODE_BYTES = 4 << 30

# It may be called from several threads at once, and gives its argument back if it has nothing to change.
Rewriter = Callable[[bytes], bytes]


def offer_replacement(asker: Channel, memory: Channel, address: int, size: int, rewriter: Rewriter) -> None:
    """Answer with the size of the new code and a file that holds it, or with 0 to keep the old."""
    if size > MAX_CODE_BYTES:
        raise Refused(errno.EFBIG, f"the rewriting of a code object of more than {MAX_CODE_BYTES:,} bytes")
    code = memory.read(address, size)
    replacement = rewriter(code)
    if replacement == code:
        asker.answer(0)
        return
    with open(memfd.create("rewritten code"), "wb") as file:
        file.write(replacement)
        file.flush()
        asker.answer(len(replacement), descriptor=file.fileno())
