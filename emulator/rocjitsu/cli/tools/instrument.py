"""`rocjitsu instrument`: GPU code that counts the executions of its basic blocks."""

import argparse

from rocjitsu.cli.tools import rewriting
from rocjitsu.hardware.models import find_target
from rocjitsu.rewrite import instrument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    rewriting.add_arguments(parser)
    parser.add_argument(
        "--arch", metavar="NAME", type=_target, help="change only the code that this GPU runs"
    )


def _target(name: str) -> str:
    try:
        return find_target(name).name
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def run(arguments: argparse.Namespace) -> int:
    return rewriting.run(arguments, lambda data: instrument(data, arguments.arch))
