"""`transfer-cvx summarize`: a source's moments, to share in place of its rows."""

import argparse
from typing import Any

from transfer_cvx.cli import describe, options

EXAMPLES = """\
  transfer-cvx summarize 'clinic/*.csv' --y stay --drop surname -o clinic.json
  transfer-cvx fit --source clinic.json --target ours.csv --y stay
  transfer-cvx summarize clinic.csv --y died --family binomial -o clinic.json

The file holds no rows, but this is not differential privacy: the statistics of a
rare category reveal the rows that have it.
"""


def add_parser(subparsers: Any) -> None:
    summary = "reduce a source to the statistics that `fit --source` needs"
    parser = options.add_command(subparsers, "summarize", summary, EXAMPLES)
    parser.add_argument("files", nargs="+", metavar="FILE", help="the table, or its parts")
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the moments file")
    options.add_columns(parser)
    options.add_reading(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from transfer_cvx.tables.saved.saving import write_summary

    with options.working_on(args.files, args.output) as progress:
        reader = options.reader(args, progress)
        summary, left_out, zero_or_one = reader.summarize(args.files)
    write_summary(args.output, summary)
    lines = [describe.counts_line(f"Wrote {args.output}", summary.counts)] if summary.counts else []
    y = str(summary.y)
    family = summary.moments.family
    lines += describe.family_lines(family, y, summary.classes, summary.exposure, args.trials)
    lines += [describe.zero_or_one_line(y)] if zero_or_one else []
    lines += [f"The moments are of log {y}; fit with --log-y."] if args.log_y else []
    lines += describe.note_lines(reader.findings.notes)
    describe.show([*lines, *describe.left_out_lines(left_out)])
