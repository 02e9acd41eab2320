"""`rocjitsu hotswap`: gfx1250 code for stepping A0."""

import argparse

from rocjitsu.cli.tools import rewriting
from rocjitsu.rewrite.hotswap import hotswap


def add_arguments(parser: argparse.ArgumentParser) -> None:
    rewriting.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    return rewriting.run(arguments, hotswap)
