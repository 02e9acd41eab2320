"""`rocjitsu instrument`: GPU code that counts the executions of its basic blocks."""

import argparse

from rocjitsu.cli.tools import rewriting
from rocjitsu.hardware.models import find_model
from rocjitsu.isa.targets import TARGETS
from rocjitsu.rewrite import instrument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    rewriting.add_arguments(parser)
    parser.add_argument(
        "--arch", metavar="NAME", type=_target, help="change only the code that this GPU runs"
    )


def _target(name: str) -> str:
    try:
        return (TARGETS.get(name.lower()) or find_model(name).target).name
    except ValueError:
        raise argparse.ArgumentTypeError(f"{name!r} is none of {', '.join(TARGETS)}") from None


def run(arguments: argparse.Namespace) -> int:
    return rewriting.run(arguments, lambda data: instrument(data, arguments.arch))
