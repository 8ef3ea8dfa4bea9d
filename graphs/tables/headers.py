"""Finding a table's header, and the wanted columns in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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
    return " ".join(name.replace("_", " ").casefold().split())


@dataclass(frozen=True)
class Columns:
    """The columns wanted from one file."""

    path: Path
    required: Sequence[str]
    optional: Sequence[str]
    rename: Mapping[str, str]
    others: bool

    def fits(self, row: Sequence[str]) -> bool:
        """Whether this row could be the header."""
        return any(row) and self._matches(row).keys() >= set(self.required)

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
            return len(self._matches(row)), fits, fits or sum(map(bool, row)) == widest, -place[1], len(row)

        best = max(rows, key=merit)
        if self.fits(closest := rows[best]):
            return best
        absent = [self.rename.get(name, name) for name in self.required if name not in self._matches(closest)]
        found = ", ".join(repr(cell[:40]) for cell in closest[:30] if cell)
        raise MissingColumnError(f"{self.path}: no column {' or '.join(map(repr, absent))}; found {found}")

    def places(self, header: Sequence[str]) -> dict[str, int]:
        """The position of each wanted column that the header has."""
        matches = self._matches(header)
        if self.others:
            taken = {place for places in matches.values() for place in places}
            for place, cell in enumerate(header):
                if place not in taken and not is_index_column(cell):
                    matches.setdefault(cell.strip(), []).append(place)
        for name, places in matches.items():
            if len(places) > 1:
                raise InputError(
                    f"{self.path}: columns {places[0] + 1} and {places[1] + 1} are both named "
                    f"{self.rename.get(name, name)!r}; rename or remove one"
                )
        return {name: places[0] for name, places in matches.items()}

    def _matches(self, row: Sequence[str]) -> dict[str, list[int]]:
        keys = [header_key(cell) for cell in row]
        matches = {}
        for name in (*self.required, *self.optional):
            for key in (header_key(self.rename.get(name, name)), header_key(name)):
                if key in keys:
                    matches[name] = [place for place, other in enumerate(keys) if other == key]
                    break
        return matches


def is_index_column(name: str) -> bool:
    """Whether this is what pandas or R call the row numbers that they save."""
    return not name.strip() or name.startswith(("Unnamed: ", "__index_level_"))
