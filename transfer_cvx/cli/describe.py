"""What was read and what was set aside, in words and as data."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from transfer_cvx.tables.domain import Counts
    from transfer_cvx.tables.study import Study

MAX_LISTED = 20


def rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"


def counts_line(name: str, counts: "Counts") -> str:
    parts = [rows(counts.rows)]
    if counts.incomplete:
        parts.append(f"{counts.incomplete:,} of them with gaps filled in")
    if counts.skipped:
        parts.append(f"{counts.skipped:,} more skipped for lack of y or weight")
    return f"{name}: {', '.join(parts)}."


def left_out_lines(left_out: Mapping[str, str]) -> Iterator[str]:
    by_reason = defaultdict(list)
    for column, reason in left_out.items():
        by_reason[reason].append(column)
    for reason, columns in by_reason.items():
        more = f" and {len(columns) - MAX_LISTED:,} more" if len(columns) > MAX_LISTED else ""
        yield f"Left out ({reason}): {', '.join(columns[:MAX_LISTED])}{more}."


def study_lines(study: "Study") -> Iterator[str]:
    yield counts_line(f"Target {study.target_name}", study.target.counts)
    for name, source in study.sources.items():
        yield counts_line(f"Source {name}", source.counts)
    if study.without_domain:
        yield f"Skipped {rows(study.without_domain)} with no domain, or in a domain with no y."
    if study.group:
        yield f"Rows are grouped by {study.group}."
    if study.time:
        yield f"Rows are ordered in time by {study.time}."
    yield from left_out_lines(study.left_out)


def study_record(study: "Study") -> dict[str, Any]:
    return {
        "y": study.encoding.y,
        "target": {"name": study.target_name, **asdict(study.target.counts)},
        "sources": [{"name": name, **asdict(one.counts)} for name, one in study.sources.items()],
        "rows_without_domain": study.without_domain,
        "group": study.group,
        "time": study.time,
        "left_out": study.left_out,
        "baselines": [term.name for term in study.encoding.baselines],
    }


def printable(line: str) -> str:
    """A line in which a file's text cannot move the cursor or colour the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in line)
