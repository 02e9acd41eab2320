"""Finds the code objects in a file: the file itself, or those of a bundle, archive, program or library."""

import mmap
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from rocjitsu.code import elf, kpack
from rocjitsu.code.bundles import BundleEntry, bundles, is_bundle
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


def code_objects(data: memoryview, path: Path | None = None) -> Iterator[CodeObject]:
    """The code objects for every processor, in order. Raises BadCode on damage, or if there are none.

    With the `path` of the data, it also finds those that a library keeps in kpack archives.
    """
    if is_code_object(data):
        yield CodeObject(data)
    else:
        yield from (
            CodeObject(entry.data)
            for bundle in bundles_in(data, path)
            for entry in bundle
            if entry.is_code_object
        )


def is_code_object(data: memoryview) -> bool:
    return starts_with(data, elf.MAGIC) and ElfFile(data).header.machine == elf.EM_AMDGPU


def bundles_in(data: memoryview, path: Path | None = None) -> Iterator[list[BundleEntry]]:
    """The bundles of a file that is no bare code object."""
    found = False
    for bundle in _bundles(data, path):
        found |= any(entry.is_code_object for entry in bundle)
        yield bundle
    if not found:
        raise BadCode("holds no GPU code: its offload bundles have no compiled code for an AMD GPU")


def packed_target_ids(library: Path) -> list[str]:
    """The targets for which the installed kpack archives have some of a library's code."""
    reference = _kpack_reference(ElfFile(map_file(library)))
    packed = _packed_binaries(reference, library) if reference else []
    return [target for archive, binary in packed for target in archive.members[binary]]


def _bundles(data: memoryview, path: Path | None) -> Iterator[list[BundleEntry]]:
    """The bundles of a bundle file, a kpack archive, or a program or library for the host."""
    if is_bundle(data):
        return bundles(data)
    if kpack.is_archive(data):
        whole = kpack.Archive(data)
        return map(whole.bundle, whole.members)
    if not starts_with(data, elf.MAGIC):
        raise BadCode("holds no GPU code: it is neither an ELF file nor an offload bundle or kpack archive")
    file = ElfFile(data)
    if reference := _kpack_reference(file):
        return (archive.bundle(binary) for archive, binary in _packed_binaries(reference, path))
    fat_binaries = [section.data for section in file.sections if section.name == _FAT_BINARY_SECTION]
    if not fat_binaries:
        raise BadCode(
            f"holds no GPU code: it is an ELF file for the host, with no {_FAT_BINARY_SECTION} section"
        )
    return (bundle for run in fat_binaries for bundle in bundles(run))


def _kpack_reference(file: ElfFile) -> kpack.ArchiveReference | None:
    sections = (section for section in file.sections if section.name == kpack.REFERENCE_SECTION)
    return next((kpack.ArchiveReference.parse(section.data) for section in sections), None)


def _packed_binaries(
    reference: kpack.ArchiveReference, library: Path | None
) -> list[tuple[kpack.Archive, str]]:
    """Each of a library's fat binaries that is installed, as its archive and its name there."""
    where = f"keeps its GPU code in {' or '.join(reference.search_paths)}"
    if library is None:
        raise BadCode(f"{where}; give such an archive instead")
    archives = [_open_archive(path) for path in reference.archives(library)]
    packed = [(archive, binary) for archive in archives for binary in reference.binaries_in(archive)]
    if not packed:
        raise BadCode(f"{where}, but no such archive has it. Install the package for your GPU")
    return packed


def _open_archive(path: Path) -> kpack.Archive:
    try:
        return kpack.Archive(map_file(path))
    except BadCode as error:
        raise BadCode(f"its archive {path}: {error}") from None
