"""Chunks of delimited text, cut again so that each holds whole rows."""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

MAX_LINE_BYTES = 64 << 20


class Block(NamedTuple):
    """Whole rows, whether their quotes only enclose fields, and the share of the file read."""

    text: bytes
    regular: bool
    share: float


def whole_rows(chunks: Iterable[tuple[bytes, float]], delimiters: str) -> Iterator[Block]:
    text = b""
    for chunk, share in chunks:
        cut, regular = _end_of_last_row(text, delimiters)
        if cut:
            yield Block(text[:cut], regular, share)
        elif len(text) > MAX_LINE_BYTES:
            raise csv.Error(f"a line is longer than {MAX_LINE_BYTES >> 20} MB")
        text = text[cut:] + chunk
    if text:
        yield Block(text, _end_of_last_row(text, delimiters)[1], 1.0)


def _end_of_last_row(text: bytes, delimiters: str) -> tuple[int, bool]:
    """The position after the last line end outside quotes, and whether the quotes are regular.

    A quote opens a field only at its start. Where every other quote stands there, or doubles the
    one before it, a position is outside quotes if an even number of them come before it.
    """
    newline = b"\n" if b"\n" in text else b"\r"
    last = cut = text.rfind(newline) + 1
    if b'"' not in text:
        return cut, True
    codes = np.frombuffer(text, np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    before = codes[quotes[2 if quotes[0] == 0 else 0 :: 2] - 1].tobytes()
    if before.translate(None, f'{delimiters}\r\n"'.encode()):
        field = rf'(?: *+"(?:[^"]++|"")*+"|(?! *"))[^{delimiters}\r\n]*+'
        rows = re.match(rf"(?:{field}(?:[{delimiters}]{field})*+[\r\n])*+".encode(), text)
        return (rows and rows.end()) or last, False
    while (count := quotes.searchsorted(cut)) % 2:
        cut = text.rfind(newline, 0, quotes[count - 1]) + 1
    return cut or last, True
