"""`transfer-cvx fit --every-domain`: one model with coefficients for each domain."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from transfer_cvx.cli import describe, options

if TYPE_CHECKING:
    from transfer_cvx.linear.groups import GroupFit
    from transfer_cvx.tables.study import Study


def run(args: argparse.Namespace) -> None:
    from transfer_cvx.tables.fitting import fit_every_domain
    from transfer_cvx.tables.saving import write_model

    _check_options(args)
    with options.working_on(args.files, args.output) as progress:
        study = options.reader(args, progress).together(args.files, None)
    result = fit_every_domain(study, args.tau)
    if args.output:
        write_model(args.output, result, {"tau": args.tau})
    if args.json:
        print(json.dumps(_record(study, result, args.level)))
    else:
        for line in _lines(study, result, args.level, args.each):
            print(describe.printable(line))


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
    *own, common = (
        describe.coefficient_record(study, *line)
        for line in zip(result.intercept, result.coef, result.coef_interval(level), strict=True)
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


def _lines(study: "Study", result: "GroupFit", level: float, each: bool) -> Iterator[str]:
    intercepts, intervals = result.intercept, result.coef_interval(level)

    def table(at: int) -> Iterator[str]:
        line = intercepts[at], result.coef[at], intervals[at]
        return describe.coefficient_lines(study, *line, level)

    yield describe.total_line(f"Domains in {study.domain}", study.domains.values())
    yield from describe.reading_lines(study)
    yield from ["", *str(result).splitlines(), ""]
    yield "Common coefficients, with the range expected of a new domain's:"
    yield from table(-1)
    if each:
        for at, (name, domain) in enumerate(study.domains.items()):
            yield from ["", describe.counts_line(f"Domain {name}", domain.counts), *table(at)]
    yield from describe.baseline_lines(study)
    if not each:
        yield from ["", "Add --each or --json for every domain's own coefficients."]
