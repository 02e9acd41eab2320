"""The names of hardware registers, messages, versions and buffer formats, from a generated table."""

import os
from functools import cache

from rocjitsu.isa.features import Target
from rocjitsu.isa.opcodes import TABLES


@cache
def symbols(target: Target, kind: str) -> dict[int, str]:
    with open(os.path.join(TABLES, "symbols.txt")) as file:
        rows = [line.split(" | ") for line in file if line.startswith(f"{kind} ")]
    return {int(key.split()[1]): text for key, text, targets in rows if target.name in targets.split()}
