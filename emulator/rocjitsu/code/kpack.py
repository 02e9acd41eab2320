"""AMD's kpack archives, to which its pip packages move the code objects of their libraries."""

import contextlib
import glob
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgpack

from rocjitsu.code.bundles import BundleEntry, expand_zstd
from rocjitsu.code.reading import BadCode, part, starts_with, unpack

MAX_TABLE_BYTES = 256 << 20
REFERENCE_SECTION = ".rocm_kpack_ref"

_MAGIC = b"KPAK"
_VERSION = 1
_HEADER = struct.Struct("<4xIQ")  # the version, and where the table of contents starts
_NUMBER = struct.Struct("<I")
_ANY_PROCESSOR = "@GFXARCH@"


class PackedObject(NamedTuple):
    """A code object's entry in an archive's table of contents."""

    ordinal: int
    size: int  # once it is expanded


def is_archive(data: memoryview) -> bool:
    return starts_with(data, _MAGIC)


@contextlib.contextmanager
def _document(data: memoryview, what: str) -> Iterator[Any]:
    """Decode msgpack. Errors in picking it apart, inside the `with` block, become BadCode."""
    if len(data) > MAX_TABLE_BYTES:
        raise BadCode(f"{what} is larger than the limit of {MAX_TABLE_BYTES:,} bytes")
    try:
        yield msgpack.unpackb(data)
    except BadCode:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, msgpack.UnpackException) as error:
        raise BadCode(f"truncated or damaged: {what} cannot be read ({error!r})") from None


def _natural(value: object) -> int:
    if not isinstance(value, int) or value < 0:
        raise ValueError(f"{value!r} is no offset, size or ordinal")
    return value


class Archive:
    """A kpack archive: the code objects of several fat binaries, each stored by itself."""

    def __init__(self, data: memoryview) -> None:
        if not is_archive(data):
            raise BadCode("not a kpack archive")
        version, table_offset = unpack(_HEADER, data, 0, "a kpack archive's header")
        if version != _VERSION:
            raise BadCode(f"a kpack archive of version {version}, which is not supported")
        with _document(data[table_offset:], "a kpack archive's table of contents") as table:
            # By the fat binary that they came from, such as "lib/librocblas.so.5#0", and by target ID.
            self.members = {
                str(binary): {
                    str(target): PackedObject(_natural(member["ordinal"]), _natural(member["original_size"]))
                    for target, member in targets.items()
                }
                for binary, targets in table["toc"].items()
            }
            scheme = table.get("compression_scheme", "none")
            self._is_compressed = scheme != "none"
            if scheme == "none":
                self._blobs = [_stored(data, blob["offset"], blob["size"]) for blob in table["blobs"]]
            elif scheme == "zstd-per-kernel":
                self._blobs = list(_frames(_stored(data, table["zstd_offset"], table["zstd_size"])))
            else:
                raise BadCode(f"a kpack archive compressed with {scheme}, which is not supported")

    def bundle(self, binary: str) -> list[BundleEntry]:
        """The entries that a fat binary's own bundle held."""
        members = self.members[binary].items()
        return [
            BundleEntry(f"hipv4-amdgcn-amd-amdhsa--{target}", self._read(member))
            for target, member in members
        ]

    def _read(self, member: PackedObject) -> memoryview:
        if member.ordinal >= len(self._blobs):
            raise BadCode(f"damaged: a kpack archive lists code object {member.ordinal}, which it lacks")
        blob = self._blobs[member.ordinal]
        return (
            expand_zstd(blob, member.size, "a kpack archive's code object") if self._is_compressed else blob
        )


def _stored(data: memoryview, offset: object, size: object) -> memoryview:
    return part(data, _natural(offset), _natural(size), "a kpack archive's code")


def _frames(data: memoryview) -> Iterator[memoryview]:
    """The zstd frame of each code object."""
    (count,) = unpack(_NUMBER, data, 0, "a kpack archive's count of code objects")
    position = _NUMBER.size
    for _ in range(count):
        (size,) = unpack(_NUMBER, data, position, "a kpack archive's code")
        yield _stored(data, position + _NUMBER.size, size)
        position += _NUMBER.size + size


class ArchiveReference(NamedTuple):
    """What a library keeps in place of its fat binaries: its name, and where its archives lie."""

    name: str
    search_paths: list[str]  # relative to the library's folder

    @classmethod
    def parse(cls, data: memoryview) -> "ArchiveReference":
        with _document(data, "its reference to kpack archives") as fields:
            return cls(str(fields["kernel_name"]), list(map(str, fields["kpack_search_paths"])))

    def archives(self, library: Path) -> list[Path]:
        """The archives that are installed, for any processor."""
        folder = library.resolve().parent
        patterns = [
            glob.escape(str(folder / path)).replace(_ANY_PROCESSOR, "*") for path in self.search_paths
        ]
        return sorted({Path(found).resolve() for pattern in patterns for found in glob.glob(pattern)})

    def binaries_in(self, archive: Archive) -> list[str]:
        return [binary for binary in archive.members if binary.rsplit("#", 1)[0] == self.name]
