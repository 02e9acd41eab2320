"""Finds the code objects in a file: the file itself, a bundle's, or those of a program or library."""

import mmap
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from rocjitsu.code import elf
from rocjitsu.code.bundles import Entry, bundles, is_bundle
from rocjitsu.code.code_object import CodeObject
from rocjitsu.code.elf_file import ElfFile
from rocjitsu.code.reading import BadCode, starts_with

_FAT_BINARY_SECTION = ".hip_fatbin"


def map_file(path: Path) -> memoryview:
    """A file's bytes, which are read only as they are needed."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise BadCode("not a regular file")
    if status.st_size == 0:
        raise BadCode("an empty file")
    with open(path, "rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def code_objects(data: memoryview) -> Iterator[CodeObject]:
    """The code objects for every processor, in order. Raises BadCode on damage, or if there are none."""
    if is_code_object(data):
        yield CodeObject(data)
    else:
        yield from (
            CodeObject(entry.data) for bundle in bundles_in(data) for entry in bundle if entry.is_code_object
        )


def is_code_object(data: memoryview) -> bool:
    return starts_with(data, elf.MAGIC) and ElfFile(data).header.machine == elf.EM_AMDGPU


def bundles_in(data: memoryview) -> Iterator[list[Entry]]:
    """The bundles of a file that is no bare code object."""
    found = False
    for run in [data] if is_bundle(data) else _fat_binaries(data):
        for bundle in bundles(run):
            found |= any(entry.is_code_object for entry in bundle)
            yield bundle
    if not found:
        raise BadCode("holds no GPU code: its offload bundles have no compiled code for an AMD GPU")


def _fat_binaries(data: memoryview) -> list[memoryview]:
    if not starts_with(data, elf.MAGIC):
        raise BadCode("holds no GPU code: it is neither an ELF file nor an offload bundle")
    fat_binaries = [section.data for section in ElfFile(data).sections if section.name == _FAT_BINARY_SECTION]
    if not fat_binaries:
        raise BadCode(
            f"holds no GPU code: it is an ELF file for the host, with no {_FAT_BINARY_SECTION} section"
        )
    return fat_binaries
