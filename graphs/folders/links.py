"""A task folder's links, those to nodes elsewhere, and its interactions."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

from mscgl.base.errors import InputError
from mscgl.base.problems import count, quoted
from mscgl.graphs.data.interactions import users_of
from mscgl.graphs.data.links import KINDS_LEARNED, KINDS_READ, Links, Outside
from mscgl.graphs.data.listing import Listing
from mscgl.graphs.folders.nodes import Nodes
from mscgl.graphs.folders.streams import visible
from mscgl.graphs.tables import find_table, without_point_zero


def read_links(nodes: Nodes, directed: bool | None, loose: bool) -> tuple[Links, Outside]:
    """An end that is not among the nodes is a problem, unless `loose`."""
    links, outside, folder = Links(), Outside(), nodes.path.parent
    with nodes.problems.collecting():
        if path := _edges_table(folder):
            listing = _listing(path, nodes)
            links = listing.among(nodes.ids).commonest(KINDS_LEARNED if nodes.learning else KINDS_READ)
            if loose:
                outside = listing.leaving(nodes.ids)
            else:
                _report_unknown(listing, nodes)
            del listing
            links = links.tidy(directed)
    with nodes.problems.collecting():
        if path := find_table(folder, "outside"):
            outside += _listing(path, nodes).leaving(nodes.ids)
    return links, outside


def read_users(nodes: Nodes) -> sparse.csr_array | None:
    with nodes.problems.collecting():
        if path := find_table(nodes.path.parent, "interactions"):
            return users_among(
                _listing(path, nodes, interactions=True), nodes.ids.tolist(), nodes.times, nodes.notes
            )
    return None


def log_of(listing: Listing, ids: Sequence[str]) -> Links:
    """The interactions of a named user with one of those rows, whose positions are the targets."""
    users, items = listing.links.index
    rows = listing.positions(ids)[items]
    named = (listing.names != "").to_numpy(bool)[users]
    return replace(listing.links, index=np.stack([users, rows])).some((rows >= 0) & named)


def users_among(
    listing: Listing, ids: Sequence[str], times: np.ndarray | None, notes: list[str]
) -> sparse.csr_array:
    """As `Graph.users`."""
    log = log_of(listing, ids)
    if others := len(listing.links) - len(log):
        notes.append(f"{listing.path.name}: passed over {count(others, 'interaction')} with other rows")
    return users_of(log, without_point_zero(listing.names).tolist(), ids, times)


def _listing(path: Path, nodes: Nodes, interactions: bool = False) -> Listing:
    listing = Listing(path, nodes.settings.columns.standard, interactions)
    nodes.notes.extend(listing.notes)
    return listing


def _edges_table(folder: Path) -> Path | None:
    if path := find_table(folder, "edges"):
        return path
    for path in visible(folder):
        if path.name.lower().partition(".")[0] in ("edge", "edges"):
            raise InputError(f"{path}: edges are read from edges.csv, .tsv, .jsonl, .parquet or .xlsx")
    return None


def _report_unknown(listing: Listing, nodes: Nodes) -> None:
    def cause(row: int) -> str:
        return "; ".join(
            f"{end} {quoted(name)} is not the id of any node" if name else f"{end} is empty"
            for end, name in listing.absent_ends(listing.rows.get_loc(row)).items()
        )

    nodes.problems.add_rows(listing.path, listing.rows[listing.absent], cause)
