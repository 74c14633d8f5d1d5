"""`transfer-cvx fit --every-domain`: one model with coefficients for each domain."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from transfer_cvx.cli import describe, options

if TYPE_CHECKING:
    from transfer_cvx._typing import Array
    from transfer_cvx.linear.groups import GroupFit
    from transfer_cvx.tables.study import Study


def run(args: argparse.Namespace) -> None:
    from transfer_cvx.tables.fitting import fit_every_domain
    from transfer_cvx.tables.saved.saving import write_model

    _check_options(args)
    with options.working_on(args.files, args.output) as progress:
        study = options.reader(args, progress).together(args.files, None)
    result = fit_every_domain(study, args.tau)
    if args.output:
        write_model(args.output, result, {"tau": args.tau})
    if args.json:
        print(json.dumps(_record(study, result, args.level)))
    else:
        describe.show(_lines(study, result, args))


def _check_options(args: argparse.Namespace) -> None:
    if not (args.files and args.domain) or args.source or args.target or args.target_label:
        raise ValueError("--every-domain takes FILE --domain COLUMN, and no source or target")
    if any(options.existing(args)):
        raise ValueError(
            "--source-model and --source-prediction need one target; give --target-label"
        )
    if args.log_y:
        raise ValueError("--log-y needs one target; give --target-label in place of --every-domain")
    if args.method != "auto" or args.positive or args.negative or args.bounds:
        raise ValueError(
            "--method, --positive, --negative and --bounds need one target; "
            "leave them out, or give --target-label in place of --every-domain"
        )


def _record(study: "Study", result: "GroupFit", level: float) -> dict[str, Any]:
    own, (common,) = (
        [describe.coefficient_record(study, *line) for line in beliefs.lines(level)]
        for beliefs in (result.beliefs, result.common)
    )
    domains = [
        {"name": name, **asdict(domain.counts), **own[at]}
        | {
            "expected_error": float(result.errors[at]),
            "certificate": result.certificate(at).to_dict(),
        }
        for at, (name, domain) in enumerate(study.domains.items())
    ]
    return {"level": level, "common": common, "domains": domains, **describe.reading_record(study)}


def _lines(study: "Study", result: "GroupFit", args: argparse.Namespace) -> Iterator[str]:
    import numpy as np

    from transfer_cvx.linear.display import Shown, TextTable
    from transfer_cvx.linear.summary import DRIVERS, baseline_lines, coefficient_table

    encoding, count = study.encoding, len(study.encoding.terms)
    (common,) = result.common.lines(args.level)
    shown, which = list(range(count)), "Common coefficients"
    if count > DRIVERS and not (args.detail or args.each):
        # A coefficient over its interval's width is free of the feature's units.
        _, coef, intervals = common
        width = np.ptp(intervals, axis=1)
        clarity = abs(coef) / np.where(width > 0, width, np.inf)
        shown = np.argsort(-clarity, kind="stable")[:DRIVERS].tolist()
        which = f"The {DRIVERS} clearest of {count:,} common coefficients"
    terms = [encoding.terms[j] for j in shown]

    def table(intercept: float, coef: "Array", intervals: "Array") -> list[str]:
        line = intercept, coef[shown], intervals[shown]
        names = [term.name for term in terms]
        return TextTable(
            coefficient_table(encoding.y, names, *line, args.level, study.family)
        ).lines()

    yield from result.shown(args.detail).splitlines()
    yield from ["", f"{which}, with the range expected of a new domain's:", *table(*common)]
    if args.each:
        own = result.beliefs.lines(args.level)[:-1]
        for (name, domain), line in zip(study.domains.items(), own, strict=True):
            yield from ["", describe.counts_line(f"Domain {name}", domain.counts), *table(*line)]
    columns = {term.column for term in terms}
    notes = baseline_lines([term.name for term in encoding.baselines if term.column in columns])
    if not args.detail:
        notes.append("--detail adds all common coefficients, errors by domain and the guarantee.")
    if not args.each:
        notes.append("Add --each or --json for every domain's own coefficients.")
    if notes:
        yield from ["", *Shown.of(notes).splitlines()]
    yield from ["", describe.total_line(f"Domains in {study.domain}", study.domains.values())]
    yield from describe.reading_lines(study)
