"""Domains under a likelihood, whose working rows need the files to be read again."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace

from transfer_cvx.data.cells import Cells
from transfer_cvx.data.containers import spans
from transfer_cvx.data.encoding import Encoding
from transfer_cvx.data.moments import Moments, Work, Worked, merge, streamed
from transfer_cvx.data.outcome import Likelihood
from transfer_cvx.data.sample import Rows, Sample, take_rows
from transfer_cvx.tables.features.domain import EncodedDomain, usable

Reread = Callable[[Collection[str]], Iterator[tuple[str, Rows]]]
"""Gives the batches of the named domains once more. Their X is `Cells`."""


def expanded(
    domains: Mapping[str, EncodedDomain], encoding: Encoding, family: Likelihood, reread: Reread
) -> dict[str, EncodedDomain]:
    """The domains that were reduced as they were read, as the moments of their working rows."""

    def one_pass(works: Mapping[str, Work]) -> dict[str, Worked | None]:
        totals: dict[str, Worked | None] = dict.fromkeys(works)
        for name, batch in reread(works):
            for rows in _encoded(batch, encoding, domains[name]):
                totals[name] = merge(totals[name], works[name](rows))
        return totals

    firsts = {
        name: (domain.data, domain.probe)
        for name, domain in domains.items()
        if domain.probe and isinstance(domain.data, Moments)
    }
    found = streamed(firsts, family, one_pass)
    return {name: replace(domains[name], data=data, probe=None) for name, data in found.items()}


def _encoded(batch: Rows, encoding: Encoding, domain: EncodedDomain) -> Iterator[Sample]:
    """The usable rows, in blocks. A missing number is its domain's mean, as in the first pass."""
    if not (used := usable(batch)).all():
        batch = take_rows(batch, used)
    cells: Cells = batch.X.only(encoding.columns)
    for span in spans(len(cells), len(encoding.terms)):
        rows = take_rows(batch._replace(X=cells), span)
        X, _ = encoding.features(rows.X, domain.mean)
        yield Sample.of(X, rows.y, rows.sample_weight, exposure=rows.exposure, trials=rows.trials)
