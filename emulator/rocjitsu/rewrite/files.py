"""Rewrites the code objects of a file."""

import os
from collections.abc import Callable
from pathlib import Path

from rocjitsu.code.bundles import BundleEntry, bundle_of
from rocjitsu.code.code_object import CodeObject
from rocjitsu.code.files import bundles_in, is_code_object, map_file
from rocjitsu.code.reading import BadCode

Source = str | os.PathLike[str] | bytes | memoryview
Rewriter = Callable[[CodeObject], bytes | None]  # None for an object that is not for it


def read(source: Source) -> memoryview:
    return memoryview(source) if isinstance(source, bytes | memoryview) else map_file(Path(source))


def rewrite_all(data: memoryview, rewriter: Rewriter, wanted: str) -> bytes:
    """Rewrite each code object of a file. A bare one gives a code object, and any other file its bundles.

    If the rewriter takes no object, this raises BadCode, which says that there is no code for `wanted`.
    """
    passed_over: dict[str, None] = {}  # processors, in order
    taken = 0

    def rewritten(entry: BundleEntry) -> BundleEntry:
        nonlocal taken
        code = CodeObject(entry.data)
        if (result := rewriter(code)) is None:
            passed_over[code.processor] = None
            return entry
        taken += 1
        processor, identifier = CodeObject(result).processor, entry.identifier
        if processor != code.processor:
            identifier = identifier.partition(code.processor)[0] + processor
        return BundleEntry(identifier, memoryview(result))

    if is_code_object(data):
        output = bytes(rewritten(BundleEntry("", data)).data)
    else:
        bundles = (
            [rewritten(each) if each.is_code_object else each for each in bundle]
            for bundle in bundles_in(data)
        )
        output = b"".join(bundle_of(_distinct(bundle)) for bundle in bundles)
    if not taken:
        raise BadCode(f"has code for {', '.join(passed_over)}, but not for {wanted}")
    return output


def _distinct(entries: list[BundleEntry]) -> list[BundleEntry]:
    """The last entry for each processor, as a bundle cannot hold two that were rewritten for the same one."""
    return list({entry.identifier: entry for entry in entries}.values())
