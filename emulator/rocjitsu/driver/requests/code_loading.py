"""Lets a rewriter replace the code objects that the runtime is about to load.

It serves shim/code_hooks.c, which hooks the code object readers of ROCr's `core/runtime/hsa.cpp`.
"""

import errno
from collections.abc import Callable

from rocjitsu.driver.client.channel import Channel
from rocjitsu.driver.errors import DriverError
from rocjitsu.memory import memfd

MAX_CODE_BYTES = 4 << 30

# Takes a code object and returns the one to load, which may be the same. Several threads may call it at once.
Rewriter = Callable[[bytes], bytes]


def offer_replacement(asker: Channel, memory: Channel, address: int, size: int, rewriter: Rewriter) -> None:
    """Answer with the size of the new code and a file that holds it, or with 0 to keep the old."""
    if size > MAX_CODE_BYTES:
        raise DriverError(
            errno.EFBIG, f"the rewriting of a code object of more than {MAX_CODE_BYTES:,} bytes"
        )
    code = memory.read(address, size)
    replacement = rewriter(code)
    if replacement == code:
        asker.answer(0)
        return
    with open(memfd.create("rewritten code"), "wb") as file:
        file.write(replacement)
        file.flush()
        asker.answer(len(replacement), descriptor=file.fileno())
