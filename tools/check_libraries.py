"""Holds the decoding and printing of every distinct instruction in some libraries to llvm-objdump."""

import argparse
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from rocjitsu.code import elf
from rocjitsu.code.bundles import is_bundle
from rocjitsu.code.files import code_objects, map_file
from rocjitsu.code.reading import starts_with
from rocjitsu.isa.decode import decode, instruction_size
from rocjitsu.isa.encode import encode
from rocjitsu.isa.features import Target
from rocjitsu.isa.instruction import DecodeError, EncodeError
from rocjitsu.isa.printer import assembly
from rocjitsu.isa.targets import TARGETS
from tools.llvm import TRIPLE

ROCBLAS = ("librocblas.so.*", "rocblas/**/*")
LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
_SHOWN_DIFFERENCES = 20
_LISTING_LINE = re.compile(r"\t(.*?)\s*// [0-9A-F]+: ((?:[0-9A-F]{8} ?)+)")


class Instructions:
    """The distinct instructions of one target and wave size."""

    def __init__(self, target: Target, lanes: int) -> None:
        self.target = target
        self.lanes = lanes
        self.total = 0
        self.distinct: set[bytes] = set()

    def add(self, code: bytes) -> None:
        distinct, offset = self.distinct, 0
        while offset < len(code):
            self.total += 1
            if code[offset : offset + 4] in distinct:
                offset += 4
            elif code[offset : offset + 8] in distinct:
                offset += 8
            else:
                size = instruction_size(self.target, code, offset)
                distinct.add(code[offset : offset + size])
                offset += size

    def differences(self) -> Iterator[str]:
        ordered = sorted(self.distinct)
        for data, (theirs, size) in zip(ordered, self._objdump(b"".join(ordered)), strict=True):
            if size != len(data):
                yield f"{data.hex()}: llvm-objdump reads {size} bytes as {theirs}, so comparing stops"
                return
            try:
                instruction = decode(self.target, data, lanes=self.lanes)
                encode(self.target, instruction, self.lanes)
                ours = assembly(self.target, instruction)
            except (DecodeError, EncodeError) as error:
                ours = str(error)
            if ours != theirs:
                yield f"{data.hex()}: ours is {ours}, and llvm-objdump's is {theirs}"

    def _objdump(self, code: bytes) -> Iterator[tuple[str, int]]:
        options = [f"--mcpu={self.target.name}", f"--mattr=+wavefrontsize{self.lanes}"]
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "code").write_bytes(code)
            assemble = ["llvm-mc-22", f"--triple={TRIPLE}", *options, "--filetype=obj", "-o", "code.o"]
            subprocess.run(assemble, input=b'.incbin "code"', cwd=folder, check=True)
            command = ["llvm-objdump-22", "--disassemble", "--disassemble-zeroes", *options, "code.o"]
            listing = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout
        for match in _LISTING_LINE.finditer(listing):
            yield match[1], 4 * len(match[2].split())


def collect(paths: Iterable[Path]) -> list[Instructions]:
    found: dict[Target, dict[int, Instructions]] = defaultdict(dict)
    for path in paths:
        data = map_file(path)
        if not is_bundle(data) and not starts_with(data, elf.MAGIC):
            continue  # Tensile's tables lie among its code
        for code in code_objects(data):
            for function in code.functions() if code.targets else ():
                lanes = code.lanes(function)
                instructions = found[code.target].setdefault(lanes, Instructions(code.target, lanes))
                try:
                    instructions.add(bytes(function.code))
                except DecodeError as error:
                    sys.exit(f"{path}: in the function at {function.address:#x}, {error}")
    return [each for target in TARGETS.values() for _, each in sorted(found[target].items())]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", metavar="FILE", nargs="*", type=Path, help="by default, Debian's rocBLAS")
    installed = {path.resolve() for pattern in ROCBLAS for path in LIBRARIES.glob(pattern) if path.is_file()}
    collected = collect(parser.parse_args().files or sorted(installed))
    if not collected:
        parser.error("found no code for a known target; Debian's rocBLAS is inside containers/run")
    failed = False
    for instructions in collected:
        differences = list(instructions.differences())
        counts = f"{instructions.total:,} instructions, {len(instructions.distinct):,} distinct"
        print(f"{instructions.target.name} wave{instructions.lanes}: {counts}, {len(differences):,} differ")
        for difference in differences[:_SHOWN_DIFFERENCES]:
            print(f"  {difference}")
        failed |= bool(differences)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
