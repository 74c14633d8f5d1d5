"""`transfer-cvx predict`: the input's rows, each with its prediction."""

import argparse
import sys
from collections import Counter
from contextlib import ExitStack
from typing import Any

from transfer_cvx.cli import describe, options

EXAMPLES = """\
  transfer-cvx predict model.json new.csv -o predictions.csv
  transfer-cvx predict model.json new.xlsx --interval 0.9 | head
"""


def add_parser(subparsers: Any) -> None:
    summary = "add a saved model's predictions to a table"
    parser = options.add_command(subparsers, "predict", summary, EXAMPLES)
    option = parser.add_argument
    option("model", help="a file from `fit -o` or save_model")
    option("files", nargs="+", metavar="FILE", help="the table, or its parts")
    option(
        "-o",
        "--output",
        metavar="FILE",
        help=".csv, .tsv, .gz, .xlsx or .parquet (default: print CSV)",
    )
    option(
        "--interval",
        nargs="?",
        const=0.95,
        type=options.probability,
        metavar="LEVEL",
        help="add intervals, which for a probability or count are of the mean (default: 0.95)",
    )
    option("--name", default="prediction", help="of the new column (default: prediction)")
    option(
        "--domain", metavar="COLUMN", help="for a model of every domain (default: as in the fit)"
    )
    option("--exposure", metavar="COLUMN", help="for a Poisson model (default: as in the fit)")
    options.add_reading(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from transfer_cvx.tables.export import Export
    from transfer_cvx.tables.prediction import Predictor
    from transfer_cvx.tables.reading import find_files

    predictor = Predictor(args.model, args.domain, args.exposure)
    paths = [path for pattern in args.files for path in find_files(pattern)]
    added = [args.name + end for end in (("", "_lower", "_upper") if args.interval else ("",))]
    total = incomplete = unseen = new_domain = skipped = unexposed = unpredicted = 0
    features, far, far_in = predictor.encoding.columns.numbers, 0, Counter[str]()
    with ExitStack() as stack:
        progress = stack.enter_context(options.working_on([args.model, *args.files], args.output))
        # The header comes first, so a pass over the numbers settles whether it has the flags.
        flags = any(
            predictor.finds_far(predictor.open(p, options.read_options(args))) for p in paths
        )
        added += [f"{args.name}_outside"] * flags
        export = stack.enter_context(Export.to(args.output, added))
        for path in paths:
            table = predictor.open(path, options.read_options(args))
            export.begin(table)
            for part in predictor.run(table, args.interval, progress):
                export.write(part.frame, part.columns(features if flags else None))
                far += int(part.far.any(axis=1).sum())
                far_in += Counter(dict(zip(features, part.far.sum(axis=0).tolist(), strict=True)))
                total, skipped = total + len(part.values) - part.notes, skipped + part.notes
                incomplete, unseen = incomplete + part.incomplete, unseen + part.unseen
                new_domain, unexposed = new_domain + part.new_domain, unexposed + part.unexposed
                unpredicted += part.unpredicted
    notes = [f"Predicted {describe.rows(total)}"]
    if predictor.meaning:
        notes[0] += f", as {predictor.meaning}"
    if unexposed:
        notes.append(f"{unexposed:,} with no exposure and so no prediction")
    if unpredicted:
        notes.append(
            f"{unpredicted:,} with no {' or '.join(predictor.outside)} and so no prediction"
        )
    if incomplete:
        fate = "filled in" if predictor.fills_gaps else "and so no prediction"
        notes.append(f"{incomplete:,} with gaps {fate}")
    if unseen:
        notes.append(f"{unseen:,} with a category unseen in the fit, taken as the average")
    if new_domain:
        notes.append(f"{new_domain:,} in a domain unseen in the fit, given the common coefficients")
    if far:
        named = [f"{name} ({count:,})" for name, count in far_in.most_common(describe.MAX_LISTED)]
        notes.append(
            f"{far:,} far outside the data that the model saw, in {', '.join(named)}"
            f"{' and more' * (len(far_in) > len(named))}: see {added[-1]}"
        )
    if skipped:
        notes.append(f"skipped {describe.rows(skipped)} of {describe.NOTES}")
    print(describe.printable("; ".join(notes) + "."), file=sys.stderr)
