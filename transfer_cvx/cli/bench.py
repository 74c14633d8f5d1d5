"""`transfer-cvx bench`: see where transfer helps, on simulated shifts and bundled real data."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from transfer_cvx.cli import options

EXAMPLES = """\
  transfer-cvx bench                     Algorithms 1 and 2, and auto, against each domain alone
  transfer-cvx bench --method auto pooled recalibrated target-only
  transfer-cvx bench --details           with tails, paired differences and fit times
  transfer-cvx bench --full --report out.html
  transfer-cvx bench --only logistic "heavy tails" --csv results.csv
"""
PLAIN = ("weak", "strong", "auto", "source-only", "target-only")
MEASURE = "Lower is better. Excess risk is the target's loss less that of the best in the class."
# Each note is shown if one of its methods ran.
NOTES = {
    ("weak", "strong"): (
        "Algorithms 1 and 2 (weak, strong) are the paper's, and their confidence sets are "
        "calibrated by us. The paper is Hanneke and Kpotufe, arXiv 2408.16189. Where the sets meet "
        "it allows any common point, and both take the same one, so they often tie. "
        "--full adds Proposition 8's own sets."
    ),
    ("weak-paper", "strong-paper"): (
        "Prop. 8 (weak-paper, strong-paper) marks the paper's algorithms on its own sets for least "
        "squares, with c0 = 1 and the noise estimated. These are larger than ours, so they accept "
        "worse sources. That costs Algorithm 2 most, as its outer set has 26 times the bound."
    ),
    ("auto",): "auto, the library's default, is ours and is not in the paper.",
    ("source-only", "target-only"): (
        "source-only and target-only are empirical risk minimisers (ERM) on one domain's rows."
    ),
}


def add_parser(subparsers: Any) -> None:
    summary = "compare methods' excess risks on simulated shifts and bundled real data"
    parser = options.add_command(subparsers, "bench", summary, EXAMPLES)
    option = parser.add_argument
    option("--full", action="store_true", help="every scenario, sweep and method")
    option("--only", nargs="+", metavar="TEXT", help="scenarios whose names contain any of these")
    option(
        "--method",
        nargs="+",
        metavar="NAME",
        help=f"the columns, in order (default: {' '.join(PLAIN)}); "
        "weak and strong are Algorithms 1 and 2",
    )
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
    from transfer_cvx.bench.methods import methods_named
    from transfer_cvx.bench.tables import wrapped
    from transfer_cvx.tables.files.output import check_output, write_text

    outputs = [path for path in (args.csv, args.report) if path]
    for path in outputs:
        check_output(path)
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise ValueError(f"--csv and --report both name {args.csv}; give each its own file")
    suite = bench.full_suite() if args.full else bench.quick_suite()
    if args.report and not args.full:  # its pictures need sweeps
        suite += bench.suites.MAIN_SWEEPS
    if args.only:
        suite = _chosen(suite, bench.full_suite(), args.only)
    names = _method_names(args.method, args.full)
    jobs = min(cpu_count(), 4) if args.full else 1  # a short run would not repay starting them
    results = bench.run(
        _suited(suite, names),
        partial(methods_named, names),
        repeats=args.repeats,
        seed=args.seed,
        jobs=jobs if args.jobs is None else args.jobs,
        progress=True,
    )
    ran = {cell.method for cell in results.cells}
    notes = [note for methods, note in NOTES.items() if ran.intersection(methods)]
    if args.csv:
        write_text(args.csv, results.to_csv())
    if args.report:
        from transfer_cvx.report import examples, render_page

        figures = {caption: draw() for caption, draw in examples.EXAMPLES.items()}
        write_text(args.report, render_page(results, notes=notes, figures=figures))
    if args.json:
        print(results.to_json().rstrip())
    else:
        print(results.to_text(args.details), "", *map(wrapped, [MEASURE, *notes]), sep="\n")


def _method_names(asked: list[str] | None, full: bool) -> Sequence[str]:
    from transfer_cvx.bench import METHODS, PROPOSITION_8_METHODS

    # The same algorithm's two kinds of set are then in one table.
    every = list(dict.fromkeys(["auto", "weak", "strong", *PROPOSITION_8_METHODS, *METHODS]))
    for name in asked or ():
        if name not in every:
            raise ValueError(
                f"no method is named {name!r}; there are: {', '.join(map(repr, every))}"
            )
    return asked or (every if full else PLAIN)


def _suited(suite: list[Any], names: Sequence[str]) -> list[Any]:
    """The entries that can run one of these methods. The others are named on standard error."""
    from transfer_cvx.bench.methods import methods_named

    kept = [entry for entry in suite if methods_named(names, getattr(entry, "scenario", entry))]
    others = ", ".join(entry.name for entry in suite if entry not in kept)
    if not kept:
        raise ValueError(f"{', '.join(names)} cannot run on {others}; change --method or --only")
    if others:
        print(
            f"transfer-cvx: left out, as none of these methods applies: {others}", file=sys.stderr
        )
    return kept


def _chosen(suite: list[Any], every: list[Any], texts: list[str]) -> list[Any]:
    """The entries of `suite` that match, and those of `every` whose names it lacks."""
    known = {entry.name for entry in suite}
    suite = suite + [entry for entry in every if entry.name not in known]
    for text in texts:
        if not any(text.lower() in entry.name.lower() for entry in suite):
            names = ", ".join(dict.fromkeys(entry.name for entry in suite))
            raise ValueError(f"no scenario's name contains {text!r}; there are: {names}")
    return [entry for entry in suite if any(text.lower() in entry.name.lower() for text in texts)]
