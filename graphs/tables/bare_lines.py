"""Text files that are tables without saying so: a list of pairs, and fastText's labelled lines."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from mscgl.graphs.tables.cells import Cells, collect
from mscgl.graphs.tables.headers import Columns, EmptyTableError
from mscgl.graphs.tables.opening import read_lines

FASTTEXT = re.compile(r"((?:__label__[^\s,;|]+ +)+)(?![\s,;|])")
"""The start of a line. With a separator after its label, it is a table like any other."""


def read_pairs(path: Path, wanted: Columns) -> Cells:
    """Columns by position, without comments, as SNAP, KONECT, OGB and NetworkX write their edges."""

    def lines() -> Iterator[str]:
        for line in map(str.strip, read_lines(path, wanted)):
            yield "" if line.startswith(("#", "%")) else line.removesuffix(" {}")

    if not (first := next(filter(None, lines()), "").partition(" {")[0]):
        raise EmptyTableError(f"{wanted.path}: the file is empty")
    mark = next((mark for mark in "\t;,|" if mark in first), " ")
    (cells,) = csv.reader([first], delimiter=mark, skipinitialspace=True)
    attributes = " {" in next(filter(None, lines()))
    header = [str(place + 1) for place in range(len(cells) + attributes)]
    wanted.find_header([[header]])
    return collect(
        header, wanted.places(header), csv.reader(lines(), delimiter=mark, skipinitialspace=True), 1
    )


def read_fasttext(path: Path, wanted: Columns) -> Cells:
    """The columns 1 and 2, or `label` and `text`. Several labels are a list."""

    def rows() -> Iterator[list[str]]:
        for line in read_lines(path, wanted):
            start = found[1] if (found := FASTTEXT.match(line)) else ""
            labels = start.replace("__label__", "").split()
            yield [repr(labels) if len(labels) > 1 else "".join(labels), line[len(start) :]]

    header = ["1", "2"] if wanted.matches(["1", "2"]) else ["label", "text"]
    wanted.find_header([[header]])
    return collect(header, wanted.places(header), rows(), 1)
