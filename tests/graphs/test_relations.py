"""Links with direction, weight and time, as they are read and as a row hears them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from mscgl.base.errors import InputError
from mscgl.graphs.data import interactions
from mscgl.graphs.data.links import Links
from mscgl.graphs.data.observations import Observations
from mscgl.graphs.data.relations import Relation, partition
from mscgl.graphs.folders.reading import read_task
from mscgl.graphs.folders.settings import DataSettings
from mscgl.graphs.tables import TEXT
from mscgl.graphs.values.times import read_times

NODE, TIME = st.integers(0, 5), st.integers(0, 4)
LISTING = st.lists(
    st.tuples(NODE, NODE, st.sampled_from([-2, 1, 3]), TIME), min_size=1, max_size=20, unique=True
)
NODES = "id,label\n" + "".join(f"{at},{at % 2}\n" for at in range(16))
quick = settings(max_examples=60, derandomize=True, deadline=None)


def links_of(listing, directed):
    rows = np.array(listing, float).T
    return Links.listed(rows[:2].astype(np.int64), None, rows[2], rows[3]).tidy(directed)


def read(folder, edges, nodes=NODES, **options):
    (folder / "nodes.csv").write_text(nodes)
    (folder / "edges.csv").write_text(edges)
    return read_task(folder, DataSettings(**options), 0)


@quick
@given(LISTING, st.lists(TIME, min_size=6, max_size=6))
def test_a_row_hears_the_decayed_weights_that_point_to_it_by_its_time(listing, times):
    links, expected = links_of(listing, True), np.zeros((6, 6))
    for source, target, weight, time in listing:
        if source != target and weight < 0 and max(time, times[source]) <= times[target]:
            expected[target, source] += -weight * 0.5 ** (min(times[target], links.latest) - time)
    found = Relation(None, "in", -1, 1).adjacency(links, 6, np.array(times, float))
    np.testing.assert_allclose(found.toarray(), expected, rtol=1e-6)


@quick
@given(LISTING)
def test_a_partition_shares_out_the_links_and_both_ways_is_the_same_as_once(listing):
    links = links_of(listing, True)
    parts = partition(links, directions=True, weights=True) if len(links) else []
    assert sum(len(one.entries(links, None)[0]) for one in parts) == 2 * len(links)
    twice = links_of([*listing, *((b, a, *rest) for a, b, *rest in listing)], None)
    once = links_of(listing, False)
    assert not twice.directed and (twice.index.tolist(), twice.weight.tolist()) == (
        once.index.tolist(),
        once.weight.tolist(),
    )


@quick
@given(LISTING, st.lists(st.tuples(NODE, TIME), min_size=1, max_size=14, unique=True))
def test_an_observation_hears_the_other_nodes_latest(listing, rows):
    ids, times = [str(node) for node, _ in rows], np.array([time for _, time in rows], float)
    listing = [(a, b, 1, time) for a, b, _, time in listing if a != b and {str(a), str(b)} <= set(ids)]
    if not listing:
        return
    links = links_of([(ids.index(str(a)), ids.index(str(b)), *rest) for a, b, *rest in listing], True)
    expected = set()
    for row, (node, now) in enumerate(rows):
        for source in (a for a, b, _, time in listing if b == node and time <= now):
            if earlier := [
                (time, at) for at, (other, time) in enumerate(rows) if other == source and time <= now
            ]:
                expected.add((row, max(earlier)[1]))
    heard = Relation(None, "in").adjacency(Observations(ids, times).linked(links), len(ids), times)
    assert set(zip(*heard.nonzero(), strict=True)) == expected


@pytest.mark.parametrize(
    ("edges", "setting", "directed"),
    [
        ("1,2,1\n3,2,1", None, False),
        ("1,2,1\n2,1,1\n3,2,1\n2,3,1", None, False),
        ("1,2,1\n2,1,1\n3,2,1", None, True),
        ("1,2,1\n2,1,5", None, True),
        ("1,2,1\n3,2,1", True, True),
        ("1,2,1\n2,1,1\n3,2,1", False, False),
    ],
)
def test_when_a_direction_is_kept(tmp_path, edges, setting, directed):
    assert read(tmp_path, f"source,target,weight\n{edges}\n", directed=setting).links.directed == directed


@pytest.mark.parametrize(
    "cell",
    [
        "2012-07-13",
        "2012-07-13T02:00+02:00",
        "13.07.2012",
        "7/13/2012",
        "13 Jul 2012",
        "1342137600",
        "1342137600000",
    ],
)
def test_a_time_however_it_is_written(cell):
    assert read_times(pd.Series([cell, ""], dtype=TEXT))[:1].tolist() == [1342137600]


def test_weights_with_decimal_commas_and_gaps(tmp_path):
    task = read(tmp_path, "Source;Target;Weight\n1;2;-0,5\n2;3;\n3;4;1.200,5\n")
    assert task.links.weight.tolist() == [-0.5, 1, 1200.5]


def test_an_unreadable_cell_is_named_and_a_column_of_something_else_is_passed_over(tmp_path):
    with pytest.raises(
        InputError, match=r"row 4: the time '05/06/2024' is not a time(.|\n)*data\.columns\.time=''"
    ):
        read(tmp_path, "source,target,time\n1,2,2024-01-01\n2,3,2024-02-01\n3,4,05/06/2024\n")
    task = read(tmp_path, "source,target,weight\n1,2,heavy\n2,3,light\n")
    assert task.links.weight is None and any("'weight' is not used" in note for note in task.notes)


def test_the_latest_rows_are_held_out_and_one_time_stays_together(tmp_path):
    nodes = "id,label,time\n" + "".join(f"{at},{at % 2},{2030 - at // 3}\n" for at in range(24))
    assert read(tmp_path, "source,target\n1,2\n", nodes).split.parts.tolist() == [3] * 6 + [2] * 6 + [1] * 12


def test_one_user_of_everything_costs_no_more_than_the_budget_and_hides_nobody(monkeypatch):
    monkeypatch.setattr(interactions, "_FEWEST_PAIRS", 0)
    rows = np.arange(6000)
    users = sparse.csr_array((np.ones(12_000), (np.tile(rows, 2), np.append(0 * rows, 1 + rows // 4))))
    ids = list(map(str, rows))
    hands = np.diff(interactions.Audience(users, ids)._rows.indptr)
    assert hands @ hands <= 10 * users.nnz
    ends = interactions.shared_user_links(users, ids).edges
    assert np.sum(ends[0] // 4 == ends[1] // 4) == 6 * 1500


@pytest.mark.parametrize("blank", ["n/a", "NA", "-", "?", "None", "#N/A"])
def test_a_weight_that_is_written_as_missing_is_a_gap(tmp_path, blank):
    task = read(tmp_path, f"source,target,weight\n1,2,5\n2,3,{blank}\n3,4,2\n")
    assert task.links.weight.tolist() == [5, 1, 2]


def test_a_user_is_the_same_however_an_accent_is_stored():
    log = Links.listed(np.array([[0, 1], [0, 1]]), None, None, None)
    users = interactions.users_of(log, ["Zo\u00eb", "Zoe\u0308"], ["a", "b"])
    assert users.indices[0] == users.indices[1]
