"""Adds all the code and data of one linked object to another."""

from rocjitsu.code import elf
from rocjitsu.code.code_object import CodeObject
from rocjitsu.code.image import relocations
from rocjitsu.code.reading import BadCode
from rocjitsu.rewrite.elf.editor import ElfEditor

_POINTERS = (elf.R_AMDGPU_ABS64, elf.R_AMDGPU_RELATIVE64)
_COMPILATION_ID = "__hip_cuid_"


def link(editor: ElfEditor, added: CodeObject) -> int:
    """Link `added` in, and give its base address. Its parts keep their distances, so its code holds."""
    other = ElfEditor(added)
    other.drop_debug_information()
    base = editor.free_address(max(section.original.alignment for section in other.sections))
    known = {symbol.name for symbol in editor.original.symbols}
    for segment in other.segments:
        sections = [section for section in segment.sections if section.size and not section.is_table]
        if segment.header.type == elf.PT_LOAD and sections:
            for section in sections:
                section.name, section.link = f"{section.name}.probe", None
                section.original = section.original._replace(name=0, address=base + section.original.address)
            editor.add_segment(sections)
    descriptors = {kernel.descriptor_address for kernel in added.kernels.values()}
    exported = {each.entry.value for table in other.of_type(elf.SHT_DYNSYM) for each in other.symbols[table]}
    for name, kind, _, address, size in added.symbols:
        is_variable = kind == elf.STT_OBJECT and address in exported - descriptors
        if is_variable and name in known and not name.startswith(_COMPILATION_ID):
            raise BadCode(f"both it and the probe define {name}")
        if name not in known and (is_variable or kind == elf.STT_FUNC):
            editor.add_symbol(name, kind, editor.section_at(base + address), base + address, size)
    for place, kind, pointee in relocations(added):
        if pointee is None or kind not in _POINTERS:
            raise BadCode(
                "the probe uses a symbol that it does not define, or a relocation that is no pointer"
            )
        editor.add_pointer(base + place, base + pointee)
    return base
