"""`rocjitsu disasm`: the GPU code in a file, as assembly."""

import argparse
import fnmatch
import struct
import sys
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from rocjitsu.cli import text
from rocjitsu.code.code_object import CodeObject, Function
from rocjitsu.code.files import code_objects, map_file
from rocjitsu.code.reading import BadCode
from rocjitsu.gpu.models import find_model
from rocjitsu.isa.branches import branch_distance
from rocjitsu.isa.decode import decode, instruction_size
from rocjitsu.isa.instruction import DecodeError
from rocjitsu.isa.printer import assembly
from rocjitsu.isa.targets import TARGETS, Target

BAD_INPUT = 2
_TEXT_COLUMNS = 58
_DWORD = struct.Struct("<I")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path, help="a code object, bundle, library or program")
    parser.add_argument("--arch", metavar="NAME", type=_target, help="only the code that this GPU runs")
    parser.add_argument(
        "--kernel", metavar="NAME", help="only this kernel or function; * and ? are wildcards"
    )


def _target(name: str) -> Target:
    try:
        return TARGETS.get(name.lower()) or find_model(name).target
    except ValueError:
        raise argparse.ArgumentTypeError(f"{name!r} is none of {', '.join(TARGETS)}") from None


def run(arguments: argparse.Namespace) -> int:
    try:
        _disassemble(map_file(arguments.file), arguments.arch, arguments.kernel)
    except (BadCode, OSError) as error:
        text.say(f"{arguments.file}: {error.strerror if isinstance(error, OSError) else error}")
        return BAD_INPUT
    return 0


def _disassemble(data: memoryview, arch: Target | None, pattern: str | None) -> None:
    skipped: dict[str, None] = {}  # processors, in order
    chosen = shown = False
    for number, code in enumerate(code_objects(data), 1):
        if arch not in code.targets if arch else not code.targets:
            skipped[code.processor] = None
            continue
        chosen = True
        functions = [function for function in code.functions() if _matches(function.name, pattern)]
        if functions or pattern is None:
            shown = True
            sys.stdout.write(f"// code object {number}: {code.processor}\n")
            for function in functions:
                sys.stdout.writelines(_function_lines(code, function))
            sys.stdout.write("\n")
    wanted = arch.name if arch else f"any of {', '.join(TARGETS)}"
    if not chosen:
        raise BadCode(f"has code for {', '.join(skipped)}, but not for {wanted}")
    if not shown:
        raise BadCode(f"has no kernel or function named {pattern}")
    if skipped and not arch:
        text.say(f"left out the code for {', '.join(skipped)}, which rocjitsu does not know")


def _matches(name: str, pattern: str | None) -> bool:
    return pattern is None or name == pattern or (name != "" and fnmatch.fnmatchcase(name, pattern))


def _function_lines(code: CodeObject, function: Function) -> Iterator[str]:
    if function.name:
        yield f"\n{function.address:016x} <{text.printable(function.name)}>:\n"
    target, lanes, data = code.target, code.lanes(function), bytes(function.code)
    offset = 0
    while offset < len(data):
        try:
            encoded = data[offset : offset + instruction_size(target, data, offset)]
            line, distance = _describe(target, lanes, encoded)
        except DecodeError:
            encoded = data[offset : offset + _DWORD.size]
            line, distance = _data_text(encoded), None
        address = function.address + offset
        leads_to = "" if distance is None else f" -> {(address + distance) % (1 << 64):012X}"
        yield f"\t{line:{_TEXT_COLUMNS}} // {address:012X}: {_dwords(encoded)}{leads_to}\n"
        offset += len(encoded)


@lru_cache(1 << 16)
def _describe(target: Target, lanes: int, encoded: bytes) -> tuple[str, int | None]:
    """An instruction's text, and how far it branches."""
    instruction = decode(target, encoded, lanes=lanes)
    return assembly(target, instruction), branch_distance(instruction)


def _data_text(data: bytes) -> str:
    if len(data) == _DWORD.size:
        return f".long {_DWORD.unpack(data)[0]:#010x}"
    return f".byte {', '.join(f'{byte:#04x}' for byte in data)}"


def _dwords(data: bytes) -> str:
    return " ".join(reversed(data[::-1].hex(" ", _DWORD.size).upper().split()))
