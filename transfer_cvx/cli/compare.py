"""`transfer-cvx compare`: would the source have helped, on target rows held out?"""

import argparse
import json
from typing import Any

from transfer_cvx.cli import describe, options

EXAMPLES = """\
  transfer-cvx compare --source 2023.csv --target 2024.csv --y price
  transfer-cvx compare all.csv --domain city --target-label Oslo --y price --report out.html
"""


def add_parser(subparsers: Any) -> None:
    summary = "test against source-only, target-only and pooled fits on held-out target rows"
    parser = options.add_command(subparsers, "compare", summary, EXAMPLES)
    options.add_domains(parser)
    options.add_columns(parser)
    option = parser.add_argument_group("hold-out and output").add_argument
    option("--sizes", nargs="+", type=int, metavar="N", help="target rows to train on")
    option("--repeats", type=int, default=50, metavar="N", help="splits a size (default: 50)")
    option("--seed", type=int, default=0, metavar="N", help="of the splits (default: 0)")
    option("--jobs", type=int, default=1, metavar="N", help="processes, -1 for all (default: 1)")
    option("--json", action="store_true", help="print JSON in place of text")
    option("--report", metavar="FILE", help="also write an HTML page with the learning curve")
    options.add_estimator(parser)
    options.add_reading(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from transfer_cvx.cli.comparison import SPLITS, learning_curve, verdict
    from transfer_cvx.tables.output import write_text

    study = options.read_study(args, args.report)
    settings = {"repeats": args.repeats, "seed": args.seed, "jobs": args.jobs, "progress": True}
    results, split = learning_curve(study, options.parameters(args, study), args.sizes, **settings)
    read = [*describe.study_lines(study), f"Splits: {SPLITS[split]}"]
    found = verdict(results, args.method)
    if args.report:
        from transfer_cvx.report import render_page

        title = f"Predicting {study.encoding.y} for {study.target_name}"
        write_text(
            args.report, render_page(results, title, notes=["\n".join(found), "\n".join(read)])
        )
    if args.json:
        record = {"verdict": found, "split": split, **json.loads(results.to_json())}
        print(json.dumps(record | describe.study_record(study), indent=2))
    else:
        lines = [*read, "", *results.to_text().splitlines(), "", *found]
        print(*map(describe.printable, lines), sep="\n")
