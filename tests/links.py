"""Links as tests write them down."""

import numpy as np
import pandas as pd

from mscgl.graphs.data.links import Links, Outside
from mscgl.graphs.tables import TEXT


def listed(edges):
    """From two rows and a kind for each."""
    pairs = np.array([edge[:2] for edge in edges], np.int64).reshape(-1, 2).T
    return Links.listed(pairs, pd.Series([edge[2] for edge in edges], dtype=TEXT)).commonest(8)


def outside(loose):
    """From a row, an id elsewhere and a kind for each."""
    ends = [(row, ~at, kind) for at, (row, _, kind) in enumerate(loose)]
    return Outside([str(other) for _, other, _ in loose], listed(ends))


def loose(graph):
    """The inverse of `outside`."""
    links = graph.outside.links
    kinds = [""] * len(links) if links.kind is None else [links.kinds[at] for at in links.kind]
    ends = zip(links.index.max(axis=0), links.index.min(axis=0), kinds, strict=True)
    return [(row, graph.outside.ids[~other], kind) for row, other, kind in ends]
