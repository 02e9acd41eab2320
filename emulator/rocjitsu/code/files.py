"""Finds the code objects in a file: the file itself, a bundle's, or those of a program or library."""

import mmap
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from rocjitsu.code import elf
from rocjitsu.code.bundles import bundle_entries, is_bundle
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
    if is_bundle(data):
        yield from _bundled([data])
        return
    if not starts_with(data, elf.MAGIC):
        raise BadCode("holds no GPU code: it is neither an ELF file nor an offload bundle")
    file = ElfFile(data)
    if file.header.machine == elf.EM_AMDGPU:
        yield CodeObject(data)
        return
    fat_binaries = [section.data for section in file.sections if section.name == _FAT_BINARY_SECTION]
    if not fat_binaries:
        raise BadCode(
            f"holds no GPU code: it is an ELF file for the host, with no {_FAT_BINARY_SECTION} section"
        )
    yield from _bundled(fat_binaries)


def _bundled(runs: list[memoryview]) -> Iterator[CodeObject]:
    found = False
    for run in runs:
        for entry in bundle_entries(run):
            # The other entries are the host's, or bitcode and SPIR-V that have yet to be compiled.
            if "amdgcn" in entry.identifier and starts_with(entry.data, elf.MAGIC):
                found = True
                yield CodeObject(entry.data)
    if not found:
        raise BadCode("holds no GPU code: its offload bundles have no compiled code for an AMD GPU")
