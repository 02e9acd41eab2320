"""`rocjitsu translate`: GPU code for another GPU."""

import argparse

from rocjitsu.cli.tools import rewriting
from rocjitsu.code.translation_pairs import SOURCES, source_names, target_named
from rocjitsu.rewrite.translate import translate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    rewriting.add_arguments(parser)
    pairs = "; ".join(f"{target.name}, from {source_names(target)}" for target in SOURCES)
    parser.add_argument("--to", metavar="NAME", type=_target, required=True, help=f"the target: {pairs}")
    sources = sorted({source.name for each in SOURCES.values() for source in each})
    parser.add_argument("--arch", type=str.lower, choices=sources, help="only the code for this GPU")


def _target(name: str) -> str:
    try:
        return target_named(name).name
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def run(arguments: argparse.Namespace) -> int:
    return rewriting.run(arguments, lambda data: translate(data, arguments.to, arguments.arch))
