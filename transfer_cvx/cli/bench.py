"""`transfer-cvx bench`: see where transfer helps, on simulated shifts and bundled real data."""

import argparse
from pathlib import Path
from typing import Any

from transfer_cvx.cli import options

EXAMPLES = """\
  transfer-cvx bench                     auto against pooling, recalibration and each domain alone
  transfer-cvx bench --details           with tails, paired differences and fit times
  transfer-cvx bench --full --report out.html
  transfer-cvx bench --only logistic "heavy tails" --csv results.csv
"""


def add_parser(subparsers: Any) -> None:
    summary = "compare methods' excess risks on simulated shifts and bundled real data"
    parser = options.add_command(subparsers, "bench", summary, EXAMPLES)
    option = parser.add_argument
    option("--full", action="store_true", help="every scenario, sweep and method")
    option("--only", nargs="+", metavar="TEXT", help="scenarios whose names contain any of these")
    option("--repeats", type=int, default=50, metavar="N", help="draws of each (default: 50)")
    option("--seed", type=int, default=0, metavar="N", help="of the draws (default: 0)")
    option("--jobs", type=int, metavar="N", help="processes (default: 1; up to 4 with --full)")
    option("--details", action="store_true", help="print tails, paired gaps, bounds and times")
    option("--json", action="store_true", help="print JSON in place of tables")
    option("--csv", type=Path, metavar="FILE", help="also write the results as CSV")
    option("--report", type=Path, metavar="FILE", help="also write an HTML page with pictures")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from joblib import cpu_count

    from transfer_cvx import bench
    from transfer_cvx.tables.files.output import check_output, write_text

    outputs = [path for path in (args.csv, args.report) if path]
    for path in outputs:
        check_output(path)
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise ValueError(f"--csv and --report both name {args.csv}; give each its own file")
    suite = bench.full_suite() if args.full else bench.quick_suite()
    methods = bench.METHODS if args.full else bench.USUAL_METHODS
    if args.report and not args.full:  # its pictures need sweeps, and their bound Algorithm 1
        suite += bench.suites.MAIN_SWEEPS
        methods = methods | {"weak": bench.METHODS["weak"]}
    jobs = min(cpu_count(), 4) if args.full else 1  # a short run would not repay starting them
    results = bench.run(
        _chosen(suite, bench.full_suite(), args.only) if args.only else suite,
        default=methods,
        repeats=args.repeats,
        seed=args.seed,
        jobs=jobs if args.jobs is None else args.jobs,
        progress=True,
    )
    if args.csv:
        write_text(args.csv, results.to_csv())
    if args.report:
        from transfer_cvx.report import examples, render_page

        figures = {caption: draw() for caption, draw in examples.EXAMPLES.items()}
        write_text(args.report, render_page(results, figures=figures))
    print(results.to_json().rstrip() if args.json else results.to_text(args.details))


def _chosen(suite: list[Any], every: list[Any], texts: list[str]) -> list[Any]:
    """The entries of `suite` that match, and those of `every` whose names it lacks."""
    known = {entry.name for entry in suite}
    suite = suite + [entry for entry in every if entry.name not in known]
    for text in texts:
        if not any(text.lower() in entry.name.lower() for entry in suite):
            names = ", ".join(dict.fromkeys(entry.name for entry in suite))
            raise ValueError(f"no scenario's name contains {text!r}; there are: {names}")
    return [entry for entry in suite if any(text.lower() in entry.name.lower() for text in texts)]
