"""Delimited text, cut into blocks of whole rows that are parsed side by side.

Polars parses the blocks. Cutting them here keeps memory flat, gzipped or not, and confines an
untidy row to its own block, which the slower but more forgiving `csv` module then reads.
"""

import codecs
import csv
import gzip
import io
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

from transfer_cvx.tables.grid import HEADER_SEARCH_ROWS, frame_of, header_score, sample_rows

DELIMITERS = ",;\t|"
HEAD_BYTES = 1 << 20
BLOCK_BYTES = 8 << 20
BYTES_PER_COLUMN = 1 << 10  # a block of a wide file still needs a useful number of rows
MAX_LINE_BYTES = 64 << 20
PARSERS = 3


class Delimited:
    """A CSV or TSV file, whose header is the row that best matches the names in `wanted`."""

    def __init__(self, path: Path, wanted: Collection[str], encoding: str | None) -> None:
        self.path, self.encoding = path, encoding
        head = next(self._blocks(HEAD_BYTES), (b"", 0.0))[0].decode("utf-8-sig")
        if "\0" in head[:100]:
            raise UnicodeError("it has NUL bytes")
        lines = list(islice(io.StringIO(head, newline=""), HEADER_SEARCH_ROWS))
        self.header, self.delimiter, self.skipped = max(
            _candidate_headers(lines),
            key=lambda candidate: header_score(candidate[0], wanted),
            default=([], ",", 0),
        )
        self.spaced = f'{self.delimiter} "' in head  # Polars would keep such quotes as text

    def sample(self) -> pl.DataFrame:
        """The first rows, as text."""
        block, _ = next(self._body(HEAD_BYTES))
        return self._parse(block, {}, None).head(sample_rows(len(self.header)))

    def frames(
        self, numbers: dict[str, str], decimal: str | None
    ) -> Iterator[tuple[pl.DataFrame, float]]:
        """Every row, in batches, each with the share of the file read so far.

        `numbers` maps the columns that may arrive as floats to their usual spelling of a gap.
        """
        with ThreadPoolExecutor(PARSERS) as pool:
            pending: deque[tuple[Future[pl.DataFrame], float]] = deque()
            for block, share in self._body(BLOCK_BYTES):
                pending.append((pool.submit(self._parse, block, numbers, decimal), share))
                if len(pending) > PARSERS:
                    frame, done = pending.popleft()
                    yield frame.result(), done
            yield from ((frame.result(), done) for frame, done in pending)

    def _blocks(self, size: int) -> Iterator[tuple[bytes, float]]:
        total = max(self.path.stat().st_size, 1)
        with self.path.open("rb") as raw:
            if self.path.suffix.lower() == ".gz":
                read = partial(gzip.GzipFile(fileobj=raw).read, size)
            else:
                read = partial(_read_lines, raw, size)
            chunks: Iterable[bytes] = iter(read, b"")
            if self.encoding:
                chunks = (text.encode() for text in codecs.iterdecode(chunks, self.encoding))
            for block in _whole_rows(chunks):
                yield block, raw.tell() / total

    def _body(self, size: int) -> Iterator[tuple[bytes, float]]:
        blocks = self._blocks(max(size, BYTES_PER_COLUMN * len(self.header)))
        first, share = next(blocks)
        above = first.splitlines(keepends=True)[: self.skipped]
        yield first[sum(map(len, above)) :], share
        yield from blocks

    def _parse(self, block: bytes, numbers: dict[str, str], decimal: str | None) -> pl.DataFrame:
        # Polars reads 1.500 as one and a half even where the comma is the decimal mark.
        typed = numbers and not (decimal == "," and b"." in block)
        for floats in [] if self.spaced else [numbers, {}] if typed else [{}]:
            with suppress(pl.exceptions.PolarsError):
                frame = pl.read_csv(
                    block,
                    has_header=False,
                    separator=self.delimiter,
                    schema={
                        at: pl.Float64 if at in floats else pl.String
                        for at in map(str, range(len(self.header)))
                    },
                    null_values={at: gap for at, gap in floats.items() if gap} or None,
                    decimal_comma=decimal == "," != self.delimiter,
                )
                if (whole := self._unless_ragged(frame, block)) is not None:
                    return whole
        lines = io.StringIO(block.decode(), newline="")
        rows = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        return frame_of(map(self._fit_to_header, rows), len(self.header))

    def _unless_ragged(self, frame: pl.DataFrame, block: bytes) -> pl.DataFrame | None:
        """`frame` less its blank lines, or None if Polars has padded a short row with nulls."""
        if not frame.to_series(-1).has_nulls():
            return frame
        frame = frame.filter(pl.any_horizontal(pl.all().is_not_null()))
        inside = pl.col(pl.String).str.count_matches(self.delimiter, literal=True).sum()
        quoted = frame.select(inside).to_numpy().sum() if b'"' in block else 0
        expected = frame.height * (frame.width - 1) + quoted
        return frame if _count(block, self.delimiter) == expected else None

    def _fit_to_header(self, row: list[str]) -> list[str]:
        width = len(self.header)
        odd = row[width:] or self.header[len(row) :]
        if any(map(str.strip, odd)) and any(map(str.strip, row)):
            raise csv.Error(
                f"the header has {width} fields but the line {self.delimiter.join(row)[:60]!r} "
                f"has {len(row)}"
            )
        return (row + [""] * len(odd))[:width]


def _candidate_headers(lines: Sequence[str]) -> Iterator[tuple[list[str], str, int]]:
    for delimiter in DELIMITERS:
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        with suppress(csv.Error):  # under the wrong delimiter, a field can be too long
            for row in rows:
                yield row, delimiter, rows.line_num


def _count(block: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(character)))


def _read_lines(file: BinaryIO, size: int) -> bytes:
    """About `size` bytes. They usually end with a row, and are then parsed without a copy."""
    start = file.tell()
    file.seek(start + size)
    size += len(file.readline(size))
    file.seek(start)
    return file.read(size)


def _whole_rows(chunks: Iterable[bytes]) -> Iterator[bytes]:
    block = b""
    for chunk in chunks:
        if cut := _end_of_last_row(block):
            yield block[:cut]
        elif len(block) > MAX_LINE_BYTES:
            raise csv.Error(f"a line is longer than {MAX_LINE_BYTES >> 20} MB")
        block = block[cut:] + chunk
    if block:
        yield block


def _end_of_last_row(block: bytes) -> int:
    """The position after the last line end outside quotes or, if a quote is stray, any."""
    newline = b"\n" if b"\n" in block else b"\r"
    last = cut = block.rfind(newline) + 1
    quotes = _count(block, '"') - block.count(b'"', cut) if b'"' in block else 0
    while quotes % 2:
        earlier = block.rfind(newline, 0, block.rfind(b'"', 0, cut)) + 1
        quotes -= block.count(b'"', earlier, cut)
        cut = earlier
    return cut or last
