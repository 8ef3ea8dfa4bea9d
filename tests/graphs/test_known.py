from pathlib import Path

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from mscgl.graphs.data.known import Known
from mscgl.graphs.data.raw import RawGraph, RawTask, text_items
from mscgl.graphs.data.splits import TEST, TRAIN, VAL
from tests.links import listed, outside


def graph(ids, edges=(), **fields):
    """Each row's text, column and feature tell its id. An edge is two rows and a kind."""
    return RawGraph(
        Path("here"),
        [str(one) for one in ids],
        listed(edges).tidy(False),
        {"number": np.array(ids, np.float32)[:, None]},
        {"text": text_items(pd.Series([f"text {one}" for one in ids]))},
        [],
        columns={"price": [f"${one}" for one in ids]},
        **fields,
    )


def known(nodes, edges=(), **fields):
    labels, parts = [f"c{at % 2}" for at in range(nodes)], np.resize(np.int8([TRAIN, VAL, TEST]), nodes)
    return Known(
        RawTask.of(graph(range(nodes), edges, labels=labels, parts=parts, **fields), "t", {}, 0, "t")
    )


def linked(joined, new):
    ids, links = [*new, *joined.old], joined.links.by_kind or {"": joined.links.edges}
    return {(*sorted([int(ids[a]), int(ids[b])]), kind) for kind, edges in links.items() for a, b in edges.T}


KIND, OLD = st.sampled_from(["", "a", "b"]), st.integers(0, 11)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(OLD, OLD, KIND), max_size=16),
    st.lists(st.tuples(st.integers(0, 2), OLD, KIND), max_size=3),
    st.integers(0, 3),
)
def test_the_join_is_the_whole_graph_as_far_as_it_reaches(edges, loose, hops):
    ids = [100, 4, 101]
    new = graph(ids, [(0, 2, "b")], outside=outside([(row, str(other), kind) for row, other, kind in loose]))
    old = known(12, edges)
    joined = old.join(new, hops)
    whole = [*edges, (100, 101, "b"), *((ids[row], other, kind) for row, other, kind in loose)]
    whole = {(*sorted(edge[:2]), edge[2]) for edge in whole if edge[0] != edge[1]}
    near = set(ids)
    for _ in range(hops + 1):
        touching = {edge for edge in whole if near & set(edge[:2])}
        near |= {end for edge in touching for end in edge[:2]}
    assert linked(joined, ids) == touching
    assert joined.links.edges.shape[1] == len({edge[:2] for edge in touching})
    rows = [*ids, *joined.old.tolist()]
    assert sorted(rows) == sorted(near)
    added, expected = old.rows(joined.old), graph(rows[3:])
    assert added.ready["number"].ravel().tolist() == rows[3:]
    assert (added.to_encode, added.columns) == (expected.to_encode, expected.columns)
    assert joined.labels == [f"c{row % 2}" if row % 3 < 2 else "" for row in rows[3:]]


def test_a_row_meets_the_same_ten_of_its_group_in_any_batch():
    old = known(60, groups={"brand": ["big"] * 50 + ["small"] * 3 + [""] * 7})

    def met(ids, brands, row):
        joined = old.join(graph(ids, groups={"Brand": brands}), 0)
        return {(other, kind) for other, own, kind in linked(joined, ids) if own == row}

    alone = met([100], ["big"], 100)
    assert len(alone) == 10
    assert alone <= {(other, "brand") for other in range(50)}
    assert met([102, 101, 100], ["big"] * 3, 100) == alone != met([101], ["big"], 101)
    assert met([100], ["small"], 100) == {(50, "brand"), (51, "brand"), (52, "brand")}
    assert met([100], [""], 100) == met([100], ["unheard of"], 100) == set()


def test_row_numbers_replace_no_old_row_and_an_old_link_may_await_a_new_id():
    old = known(6, [(0, 1, "")], outside=outside([(2, "100", "")]))
    assert linked(old.join(graph([0, 100]), 1), [0, 100]) == {(0, 1, ""), (2, 100, "")}
    assert old.join(graph([0, 100], own_ids=False), 1).old.size == 0


def test_a_link_finds_an_id_that_a_spreadsheet_changed_and_an_unknown_one_is_noted():
    joined = known(6).join(graph([100], outside=outside([(0, "3.0", ""), (0, "gone", "")])), 1)
    assert linked(joined, [100]) == {(3, 100, "")}
    assert joined.notes == ["left out 1 link to unknown ids, such as 'gone'"]
