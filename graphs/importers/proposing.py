"""Which of a table's columns to learn from, where the user has named none."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from mscgl.base.problems import listed, quoted
from mscgl.graphs.data.columns import Column
from mscgl.graphs.data.pictures import is_url
from mscgl.graphs.tables.headers import Columns, Layout, header_key
from mscgl.graphs.tables.reading import Table, name_of, read_wanted

_SAMPLE = 20_000
_PICTURE = re.compile(r"(?i)data:image/|.*\.(jpe?g|png|webp|gif|bmp|tiff?|avif)\b")
_ID = re.compile(r"(?i)(.*[ _.-])?(id|sku|asin|ean|gtin|upc|uuid|key|handle|index)|.*[a-z](?-i:Id|ID)")
_TITLE = re.compile(r"(?i)title|name|product|subject|head")
_DECIDING, _SHARED = 0.99, 3
"""A column gives the label away if it settles it for that share of the rows, with so many to a value."""


@dataclass
class Proposal:
    """As the options of an import."""

    text: list[str] = field(default_factory=list)
    column: list[str] = field(default_factory=list)
    image: list[str] = field(default_factory=list)
    id: list[str] = field(default_factory=list)
    left: dict[str, str] = field(default_factory=dict)
    """The other columns, each with the reason."""

    def notes(self) -> list[str]:
        roles = {"text": self.text, "column": self.column, "image": self.image, "id": self.id}
        options = " ".join(f"--{role} {quoted(name)}" for role, names in roles.items() for name in names)
        left = listed(f"{quoted(name)} ({reason})" for name, reason in self.left.items())
        return [f"no inputs were named, so they are: {options}", *[f"passed over: {left}"] * bool(left)]


def propose(
    table: Table,
    targets: Sequence[str],
    taken: Sequence[str],
    layout: Layout,
    pictures: Path | None,
    download: bool,
) -> Proposal:
    """`taken` are the columns that have another role."""
    rows = read_wanted(table, Columns(name_of(table), targets, ("split",), others=True, layout=layout))
    if "split" in rows:  # no test label has a say
        rows = rows[~rows["split"].str.lower().str.startswith("test")]
    rows, found = rows.iloc[:: 1 + len(rows) // _SAMPLE], Proposal()
    for name in (one for one in rows if header_key(one) not in map(header_key, [*targets, *taken])):
        role = _role(name, rows[name], pictures or name_of(table).parent, download)
        if role in ("text", "column") and any(_gives_away(rows[name], rows[one]) for one in targets):
            role = "gives the answer away"
        if role in ("text", "column") or (role in ("image", "id") and not getattr(found, role)):
            getattr(found, role).append(name)
        else:
            found.left[name] = f"a second {role}" if role in ("image", "id") else role
    found.text.sort(key=lambda name: (not _TITLE.search(name), rows[name].str.len().median()))
    return found


def _role(name: str, every: pd.Series, pictures: Path, download: bool) -> str:
    """A field of `Proposal`, or why the column has none."""
    cells = every[every != ""]
    if cells.nunique() + (len(cells) < len(every)) < 2:
        return "the same in every row"
    if any(isinstance(cell, bytes) for cell in cells) or cells.str.match(_PICTURE).mean() > 0.5:
        at_hand = (
            isinstance(cell, bytes)
            or (download if is_url(cell) else (pictures / cell).is_file() or cell[:5] == "data:")
            for cell in cells[:50]
            if isinstance(cell, bytes) or len(cell) < 255 or cell[:5] in ("data:", "http:", "https")
        )
        return "image" if any(at_hand) else "pictures that are not at hand"
    column, one_word = Column.fit(name, cells.tolist()), ~cells.str.contains(r"\s")
    if _ID.fullmatch(name) and one_word.all() and cells.is_unique:
        return "id" if len(cells) == len(every) else "a code"
    if column.knots:
        counts = cells.is_unique and len(cells) > 20 and (np.diff(column.numbers(cells.tolist())) == 1).all()
        return "the rows' numbers" if counts else "column"
    if cells.nunique() <= len(cells) / 2 and cells.str.count(r"\s+").median() < 3:
        return "column"
    if one_word.mean() > 0.95 and cells.str.contains("[0-9]").mean() > 0.8 and cells.map(str.isascii).all():
        return "a code"
    return "text"


def _gives_away(cells: pd.Series, target: pd.Series) -> bool:
    """As another code for the label does, a finer category, a breadcrumb, or a number in another unit."""
    both = (cells != "") & (target != "")
    cells, target = cells[both], target[both]
    if target.nunique() < 2 or both.mean() < 0.05:
        return False
    readings = [Column.fit("", one.tolist()) for one in (cells, target)]
    if all(one.knots for one in readings) and target.nunique() > 10:
        numbers = [
            pd.Series(how.numbers(one.tolist())) for how, one in zip(readings, (cells, target), strict=True)
        ]
        return bool(abs(numbers[0].corr(numbers[1], "spearman")) > 0.999)
    steps = cells.str.casefold().str.split(r"\s*[>/|;]\s*")
    if np.mean([label.casefold() in its for label, its in zip(target, steps, strict=True)]) > 0.9:
        return True
    pairs = pd.DataFrame({"cell": cells, "label": target}).value_counts()
    values, prose = cells.nunique(), cells.str.count(r"\s+").median() >= 3 and steps.str.len().median() < 2
    agreeing = (pairs.groupby("cell").max().sum() - values) / max(1, len(cells) - values)
    beats_chance = 1 - agreeing < (1 - _DECIDING) * 5 * (1 - target.value_counts(normalize=True).max())
    return bool(len(cells) >= _SHARED * values and not prose and agreeing >= _DECIDING and beats_chance)
