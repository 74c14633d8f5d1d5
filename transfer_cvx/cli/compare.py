"""`transfer-cvx compare`: would the source have helped, on target rows held out?"""

import argparse
import json
import textwrap
from typing import Any

from transfer_cvx.cli import describe, options

EXAMPLES = """\
  transfer-cvx compare --source 2023.csv --target 2024.csv --y price
  transfer-cvx compare all.csv --domain city --target-label Oslo --y price --report out.html
"""


def add_parser(subparsers: Any) -> None:
    summary = "test against pooling, recalibration and each domain alone, on held-out rows"
    parser = options.add_command(subparsers, "compare", summary, EXAMPLES)
    options.add_domains(parser)
    options.add_columns(parser)
    for flag in ("--source-model", "--source-prediction"):  # only to refuse them in plain words
        parser.add_argument(flag, action="append", default=[], help=argparse.SUPPRESS)
    option = parser.add_argument_group("hold-out and output").add_argument
    option("--sizes", nargs="+", type=int, metavar="N", help="target rows to train on")
    option("--repeats", type=int, default=50, metavar="N", help="splits a size (default: 50)")
    option("--seed", type=int, default=0, metavar="N", help="of the splits (default: 0)")
    option("--jobs", type=int, default=1, metavar="N", help="processes, -1 for all (default: 1)")
    option("--json", action="store_true", help="print JSON in place of text")
    option("--report", metavar="FILE", help="also write an HTML page with the curves")
    options.add_estimator(parser)
    options.add_reading(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from transfer_cvx.bench.verdict import footnotes, recommendation, score_tables, verdict
    from transfer_cvx.cli.comparison import SPLITS, learning_curve
    from transfer_cvx.tables.files.output import write_text

    if any(options.existing(args)):
        raise ValueError("compare needs a source's rows; only fit takes an existing model")
    study = options.read_study(args, args.report)
    settings = {"repeats": args.repeats, "seed": args.seed, "jobs": args.jobs, "progress": True}
    results, split = learning_curve(study, options.parameters(args, study), args.sizes, **settings)
    read = [*describe.study_lines(study), f"Splits: {SPLITS[split]}"]
    found, (choice, advice) = verdict(results.cells), recommendation(results.cells)
    if args.report:
        from transfer_cvx.report import render_comparison

        write_text(
            args.report, render_comparison(results, describe.title(study), ["\n".join(read)])
        )
    if args.json:
        record = {"verdict": found, "recommended": choice, "recommendation": advice, "split": split}
        record |= json.loads(results.to_json())
        print(json.dumps(record | describe.study_record(study), indent=2))
    else:
        main, *others = (str(table).splitlines() for table in score_tables(results.cells))
        closing = textwrap.wrap(f"Recommendation: {advice}", 100)
        describe.show(read)
        for block in (main + footnotes(results.cells), *others, found, closing):
            describe.show(["", *block])
