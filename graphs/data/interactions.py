"""Who has viewed, bought or rated each row, and the links between rows that share such users.

Users go by a hash, so a row's users mean the same in any table. Stored tasks hold those hashes.
"""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from mscgl.base.hashing import hashed, mixed
from mscgl.graphs.data.links import SHARED_USERS, Links
from mscgl.graphs.data.observations import Observations

USERS = 2**28
NEIGHBOURS = 10
_WEAKEST = 0.1
"""The share of the links that is left out."""
_FEWEST_PAIRS, _PAIRS_EACH, _PART = 50_000_000, 8, 4_000_000
"""The pairs of rows that are compared: at least, for each interaction, and at once."""
_SHRINKING = 0.5
"""Added to a row's squared length, so that one shared user does not make two rows the same."""


def users_of(
    log: Links, names: Sequence[str], ids: Sequence[str], times: np.ndarray | None = None
) -> sparse.csr_array:
    """[rows, USERS] summed weights, from a log whose sources are among `names` and whose targets are rows.

    A row with a time has only the interactions up to then.
    """
    rows = log.index[1]
    if times is not None:
        places, rows = Observations(ids, times).since(rows, log.time)
        log = log.some(places)
    codes, used = pd.factorize(log.index[0])
    spelt = (unicodedata.normalize("NFC", name) for name in np.asarray(names, object)[used])
    users = (hashed(spelt) % np.uint64(USERS)).astype(np.int32)[codes]
    weights = np.ones(len(log), np.float32) if log.weight is None else log.weight
    return sparse.csr_array((weights, (rows.astype(np.int32), users)), (len(ids), USERS))


class Audience:
    """Some rows by their users, to find those most like a row: by the cosine, in which busy users count less.

    Every pair of a user's rows would be too many. So a busy user's rows are dealt into hands, by hashes,
    and only those of one hand are compared. The time is then linear in the interactions.
    """

    def __init__(self, users: sparse.csr_array, ids: Sequence[str]) -> None:
        self._users, self._sizes = np.unique(users.indices[users.data >= 0], return_counts=True)
        budget, hand = max(_FEWEST_PAIRS, _PAIRS_EACH * users.nnz), float(self._sizes.max(initial=1))
        while self._sizes @ np.minimum(self._sizes, hand) > budget:
            hand /= 1.2
        self._hands = np.ceil(self._sizes / hand).astype(np.int64)
        self._luck = hashed(ids)
        self._rows = self._dealt(users, self._luck).T.tocsr()

    def nearest(self, users: sparse.csr_array | None = None, ids: Sequence[str] = ()) -> Links:
        """From each of those rows, or of its own, to its nearest."""
        luck = self._luck if users is None else hashed(ids)
        asked = self._rows.T.tocsr() if users is None else self._dealt(users, luck)
        work = (asked != 0) @ np.diff(self._rows.indptr)
        parts = np.split(np.arange(len(luck)), np.flatnonzero(np.diff(work.cumsum() // _PART)) + 1)
        found = []
        for part in parts:
            alike = (asked[part] @ self._rows).tocoo()
            rows, others = part[alike.row], alike.col
            likeness = alike.data * ((rows != others) | (users is not None))
            ties = (mixed(luck[rows] ^ self._luck[others]) >> np.uint64(56)).astype(np.int64)
            ranks = (2**24 * (1 - likeness)).astype(np.int64)
            order = np.argsort(alike.row.astype(np.int64) << 34 | ranks << 8 | ties)
            kept = order[np.arange(len(order)) - np.searchsorted(alike.row, alike.row) < NEIGHBOURS]
            kept = kept[likeness[kept] > 0]
            found.append(Links(np.stack([rows[kept], others[kept]]), weight=likeness[kept].round(4)))
        links = Links.joined(found)
        return replace(links, kind=np.zeros(len(links), np.int16), kinds=(SHARED_USERS,))

    def _dealt(self, users: sparse.csr_array, luck: np.ndarray) -> sparse.csr_array:
        """[rows, hands], each row shorter than 1."""
        entries = users.tocoo()
        rows, keys = entries.row[entries.data >= 0], entries.col[entries.data >= 0]
        places = pd.Index(self._users).get_indexer(keys)
        values = 1 / np.log(2 + np.append(self._sizes, 0)[places])
        values = np.sqrt(values / (np.bincount(rows, values) + _SHRINKING)[rows]).astype(np.float32)
        rows, keys, values, places = (part[places >= 0] for part in (rows, keys, values, places))
        drawn = (mixed(luck[rows] + keys.astype(np.uint64)) >> np.uint64(1)).astype(np.int64)
        hands = (self._hands.cumsum() - self._hands)[places] + drawn % self._hands[places]
        return sparse.csr_array((values, (rows, hands)), (len(luck), self._hands.sum()))


def shared_user_links(users: sparse.csr_array, ids: Sequence[str]) -> Links:
    """Each row with those whose users are most like its own."""
    links = Audience(users, ids).nearest()
    if links.weight is None or not len(links):
        return Links()
    return links.some(links.weight >= np.quantile(links.weight, _WEAKEST)).tidy(directed=False)
