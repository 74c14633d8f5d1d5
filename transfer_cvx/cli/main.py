"""The entry point. Commands import the library only when run, so that `--help` is instant."""

import argparse
import os
import sys
from collections.abc import Sequence

from transfer_cvx.cli import bench

COMMANDS = (bench,)


def build_parser() -> argparse.ArgumentParser:
    """The parser of every command."""
    parser = argparse.ArgumentParser(
        prog="transfer-cvx",
        description="Linear regression that gains from a related source when it helps.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in COMMANDS:
        command.add_parser(subparsers)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    args = build_parser().parse_args(argv)
    try:
        args.run(args)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough; Python must not flush to it at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError) as error:
        print("transfer-cvx: error:", *str(error).splitlines(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("transfer-cvx: interrupted", file=sys.stderr)
        return 130
    return 0
