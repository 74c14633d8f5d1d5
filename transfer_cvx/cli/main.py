"""The entry point. Commands import the library only when run, so that `--help` is instant."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence

from transfer_cvx import __version__
from transfer_cvx._errors import SolverError
from transfer_cvx.cli import bench, compare, fit, predict, summarize

COMMANDS = (fit, predict, compare, summarize, bench)
EXAMPLES = """\
examples:
  transfer-cvx bench
  transfer-cvx fit --source 2023.csv --target 2024.csv --y price -o model.json
  transfer-cvx predict model.json new.csv -o predictions.csv
  transfer-cvx compare --source 2023.csv --target 2024.csv --y price --report out.html

`transfer-cvx COMMAND --help` lists a command's options.
"""


def build_parser() -> argparse.ArgumentParser:
    """The parser of every command."""
    parser = argparse.ArgumentParser(
        prog="transfer-cvx",
        description="Linear regression that gains from a related source when it helps.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in COMMANDS:
        command.add_parser(subparsers)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    args = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a column's name may not suit the console
        sys.stdout.reconfigure(errors="backslashreplace")
    # A plain `kill` then unwinds as Ctrl-C does, and leaves no scratch file behind.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        args.run(args)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough; Python must not flush to it at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, SolverError) as error:
        filename = getattr(error, "filename", None)
        message = f"{filename}: {getattr(error, 'strerror', '')}" if filename else str(error)
        print("transfer-cvx: error:", *message.splitlines(), file=sys.stderr)
        return 1
    except MemoryError:
        advice = "use fewer columns or categories (see --drop), or a machine with more memory"
        print(f"transfer-cvx: error: out of memory; {advice}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("transfer-cvx: interrupted", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0
