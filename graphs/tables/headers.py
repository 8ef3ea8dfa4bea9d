"""Finding a table's header, and the wanted columns in it."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mscgl.base.errors import InputError

HEADER_WITHIN = 30
"""The header is looked for in this many rows from the top."""


class EmptyTableError(InputError):
    """A file with no header and no rows."""


class MissingColumnError(InputError):
    """A file in which no row names all the required columns."""


def header_key(name: str) -> str:
    """A column's name without what people vary: letter case, spaces and underscores."""
    return " ".join(unicodedata.normalize("NFC", name).replace("_", " ").casefold().split())


@dataclass(frozen=True)
class Layout:
    """What a file cannot always say of itself."""

    sheet: str | None = None
    encoding: str | None = None
    header_rows: int | None = None
    """0 where columns go by position, and 2 or more where further rows of names or units follow."""


@dataclass(frozen=True)
class Columns:
    """The columns wanted from one file."""

    path: Path
    """The name for messages."""
    required: Sequence[str]
    optional: Sequence[str] = ()
    rename: Mapping[str, str] = field(default_factory=dict)
    others: bool = False
    untrimmed: Collection[str] = ()
    texts: Collection[str] = ("text",)
    """The columns of free text."""
    pictures: Collection[str] = ("image",)
    layout: Layout = Layout()
    prefixes: tuple[str, ...] = ()
    """Further columns are wanted, under their own names, if those start so."""
    aliases: Mapping[str, re.Pattern[str]] = field(default_factory=dict)
    """Other names of a column, as `header_key` gives them."""
    typed: Collection[str] = ()
    """The columns for which `Cells.typed` is needed."""
    bare: bool = False
    """Whether a text file has comments and perhaps only spaces between its cells, as lists of edges do."""

    def fits(self, row: Sequence[str]) -> bool:
        """Whether this row could be the header."""
        matches = self.matches(row)
        return (any(row) if self.others else bool(matches)) and matches.keys() >= set(self.required)

    def locate(self, readings: Sequence[Sequence[Sequence[str]]]) -> tuple[int, int, Sequence[str]]:
        """(reading, row, header). In a file with no header the row is -1, and the names are positions."""
        tops = [next((row for row in top if "".join(row).strip()), ()) for top in readings]
        numbers = {name for name in (*self.required, *self.optional) if name.isdecimal()}
        counted = numbers >= set(self.required) and all(numbers - set(top) for top in tops)
        if any(tops) and (self.layout.header_rows == 0 or (self.layout.header_rows is None and counted)):
            widths = [sorted(len(row) for row in top if any(row)) or [0] for top in readings]
            reading = max(range(len(tops)), key=lambda at: widths[at][len(widths[at]) // 4])
            header = [str(place + 1) for place in range(widths[reading][-1])]
            self.find_header([[header]])
            return reading, -1, header
        reading, row = self.find_header(readings)
        return reading, row, readings[reading][row]

    def find_header(self, readings: Sequence[Sequence[Sequence[str]]]) -> tuple[int, int]:
        """(reading, row) of the header, given the top rows under each separator or of each sheet.

        The row that names the most wanted columns wins, so a title or a cell that says "id" does not.
        """
        rows = {
            (reading, number): row
            for reading, top in enumerate(readings)
            for number, row in enumerate(top)
            if "".join(row).strip()
        }
        if not rows:
            raise EmptyTableError(f"{self.path}: the file is empty")
        widest = max(sum(map(bool, row)) for row in rows.values())

        def merit(place: tuple[int, int]) -> tuple[int, ...]:
            row, fits = rows[place], self.fits(rows[place])
            return len(self.matches(row)), fits, fits or sum(map(bool, row)) == widest, -place[1], len(row)

        best = max(rows, key=merit)
        if self.fits(closest := rows[best]):
            return best
        needed, matches = self.required or self.optional, self.matches(closest)
        absent = [self.rename.get(name, name) for name in needed if name not in matches]
        found = ", ".join(repr(cell[:40]) for cell in closest[:30] if cell)
        raise MissingColumnError(f"{self.path}: no column {' or '.join(map(repr, absent))}; found {found}")

    def places(self, header: Sequence[str]) -> dict[str, int]:
        """The position of each wanted column that the header has."""
        matches = self.matches(header)
        if self.others or self.prefixes:
            taken = {place for places in matches.values() for place in places}
            for place, cell in enumerate(header):
                asked = self.others or cell.strip().lower().startswith(self.prefixes)
                if asked and place not in taken and not is_index_column(cell):
                    matches.setdefault(cell.strip(), []).append(place)
        for name, places in matches.items():
            if len(places) > 1:
                raise InputError(
                    f"{self.path}: columns {places[0] + 1} and {places[1] + 1} are both named "
                    f"{self.rename.get(name, name)!r}; rename or remove one"
                )
        return {name: places[0] for name, places in matches.items()}

    def matches(self, row: Sequence[str]) -> dict[str, list[int]]:
        """The positions at which the row names each wanted column."""
        keys = [header_key(cell) for cell in row]
        matches = {}
        for name in (*self.required, *self.optional):
            for key in (header_key(self.rename.get(name, name)), header_key(name)):
                if key in keys:
                    matches[name] = [place for place, other in enumerate(keys) if other == key]
                    break
            alias = None if name in matches else self.aliases.get(name)
            if alias and (places := [place for place, key in enumerate(keys) if alias.fullmatch(key)]):
                matches[name] = places
        return matches


def is_index_column(name: str) -> bool:
    """Whether this is what pandas or R call the row numbers that they save."""
    return not name.strip() or name.startswith(("Unnamed: ", "__index_level_"))
