"""A table of edges, under the names that other programs give its columns, or under none."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from mscgl.base.problems import listed, quoted
from mscgl.graphs.tables.cells import TEXT
from mscgl.graphs.tables.formats import is_text
from mscgl.graphs.tables.headers import Columns, EmptyTableError, Layout, MissingColumnError, header_key
from mscgl.graphs.tables.reading import Table, name_of, read_wanted

ENDS = ("source", "target")
_END = r"[:~]?(?:{})(?: ?(?:node|vertex))?(?: ?id)?(?:\(.*\))?"
_ALIASES = {
    "source": re.compile(_END.format("source|src|from|start|head")),
    "target": re.compile(_END.format("target|tgt|dst|dest|destination|to|end|tail")),
    "kind": re.compile(r":type|~label|relation|(?:edge|rel|relationship) ?type"),
}
_OF_INTERACTIONS = {
    "source": re.compile(_END.format("source|user|customer|visitor|session|reviewer|member|client")),
    "target": re.compile(_END.format("target|item|product|movie|film|article|sku|asin|page")),
    "weight": re.compile("rating|count|quantity"),
}
_TIME = {"time": re.compile("time ?stamp|date ?(?:time)?")}
_ADVICE = "to use others, set data.columns.source=NAME and data.columns.target=NAME"


def read_edge_table(
    table: Table, rename: Mapping[str, str], optional: Sequence[str] = (), interactions: bool = False
) -> pd.DataFrame:
    """`source`, `target` and any of `optional`, as `read_table` gives them. An empty file has no edges.

    Its notes name the columns that are not used.
    """
    wanted = Columns(
        name_of(table), ENDS, optional, rename, aliases=_TIME | (_OF_INTERACTIONS if interactions else {})
    )
    try:
        edges = _read(table, wanted)
    except EmptyTableError:
        edges = pd.DataFrame(columns=ENDS, dtype=TEXT)
    except MissingColumnError as error:
        raise MissingColumnError(f"{error}; {_ADVICE}") from None
    notes, unused = edges.attrs.get("notes", []), edges.attrs.get("unused")
    notes += [f"columns not used: {listed(map(quoted, unused))}"] if unused else []
    edges.attrs = {"notes": [f"{wanted.path.name}: {note}" for note in notes]}
    return edges


def _read(table: Table, wanted: Columns) -> pd.DataFrame:
    names = [wanted.rename.get(end, end) for end in ENDS]
    positions = dict(zip(ENDS, "12", strict=True))
    by_position = replace(wanted, layout=Layout(header_rows=0), bare=True)
    if isinstance(table, pd.DataFrame):
        positions = dict(zip(ENDS, "01", strict=True))
    elif "".join(names).isdecimal():
        return read_wanted(table, by_position)
    elif is_text(table, unknown=True) and not is_text(table):
        return _without_header(read_wanted(table, replace(by_position, rename=positions)))
    try:
        return read_wanted(table, wanted)
    except MissingColumnError as error:
        if tuple(names) != ENDS:
            raise
        with suppress(MissingColumnError):
            return read_wanted(table, replace(wanted, aliases=_ALIASES | dict(wanted.aliases)))
        with suppress(MissingColumnError):
            edges = read_wanted(table, replace(by_position, rename=positions))
            return edges if isinstance(table, pd.DataFrame) else _without_header(edges)
        raise error from None


def _without_header(edges: pd.DataFrame) -> pd.DataFrame:
    """The first row is an edge, unless it names the ends, or is unlike the ids below and not among them."""
    first, below = [edges[end].iloc[0] for end in ENDS], pd.concat([edges[end].iloc[1:] for end in ENDS])
    named = all(_ALIASES[end].fullmatch(header_key(cell)) for end, cell in zip(ENDS, first, strict=True))
    unlike = not below.isin(first).any() and any(
        len(below) and below.str.contains(form).all() and not any(re.search(form, cell) for cell in first)
        for form in ("[0-9]", "^[0-9]+$")
    )
    if unlike and not named and edges.attrs["unused"]:
        raise MissingColumnError(
            f"the columns that start with {listed(map(quoted, first))} name no edge's ends"
        )
    if not named:
        read = (
            f"{' and '.join(map(quoted, first))} are"
            if unlike
            else "it has no header, so columns 1 and 2 are"
        )
        edges.attrs["notes"].append(f"{read} read as the edges' ends; {_ADVICE}")
    return edges.iloc[1:] if named or unlike else edges
