"""`rocjitsu cache`: where the cache is, what it holds, and clearing it."""

import argparse
from pathlib import Path

from rocjitsu.host import cache, eviction, files, sizes, text

# Only these are ever removed, because ROCJITSU_CACHE_DIR may name a folder that holds other things too.
PARTS = {
    "containers": "the environments of containers/run",
    "handlers": "instructions compiled for this CPU",
    "instrumented": "code with the probes of --instrument",
    "runtime": "the managed HIP runtime",
    "shim": "the library that is loaded into applications",
    "torch": "the PyTorch plugin and its kernels",
    "translations": "code translated by --translate-to",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(action=_show)
    actions = parser.add_subparsers(title="actions (with none, the size of each part)", metavar="ACTION")
    actions.add_parser("path", help="print the cache's folder").set_defaults(action=_print_path)
    clear = actions.add_parser("clear", help="remove parts of the cache; they are rebuilt when next needed")
    clear.add_argument(
        "parts", nargs="*", type=_part, metavar="PART", help=f"{', '.join(PARTS)} (default: all)"
    )
    clear.set_defaults(action=_clear)


def run(arguments: argparse.Namespace) -> int:
    try:
        arguments.action(arguments)
    except ValueError as error:
        text.say(str(error))
        return 2
    return 0


def _part(name: str) -> str:
    if name not in PARTS:
        raise argparse.ArgumentTypeError(f"unknown part {name!r}; the parts are {', '.join(PARTS)}")
    return name


def _print_path(arguments: argparse.Namespace) -> None:
    print(cache.root())


def _show(arguments: argparse.Namespace) -> None:
    limit = eviction.limit()
    usage = {name: _disk_usage(cache.root() / name) for name in PARTS}
    print(cache.root())
    for name, purpose in PARTS.items():
        print(f"  {name:<12}{sizes.size(usage[name]):>11}  {purpose}")
    print(f"  {'total':<12}{sizes.size(sum(usage.values())):>11}")
    print(f"All but containers and runtime are kept within {sizes.size(limit)} ({eviction.LIMIT_VARIABLE}).")


def _clear(arguments: argparse.Namespace) -> None:
    freed = 0
    for name in arguments.parts or PARTS:
        folder = cache.root() / name
        if folder.is_dir():
            freed += _disk_usage(folder)
            for entry in list(folder.iterdir()):
                files.remove(entry)
    print(f"freed {sizes.size(freed)}")


def _disk_usage(part: Path) -> int:
    """The bytes in one part of the cache, which may be a link to a folder elsewhere."""
    return files.disk_usage(status for _, status in files.walk(part.resolve())) if part.is_dir() else 0
