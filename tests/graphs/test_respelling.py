from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mscgl.graphs.data.links import Links
from mscgl.graphs.data.raw import RawGraph
from mscgl.graphs.importers import respelling
from tests.links import loose, outside


def graph_of(ids, **fields):
    return RawGraph(Path("a"), ids, Links(), {}, {}, [], **fields)


def respelt(graph, recorded):
    notes = []
    return respelling.with_known_ids(graph, lambda ids: np.isin(ids, recorded), True, notes), notes


@given(st.lists(st.integers(0, 10**6), min_size=1, unique=True), st.integers(1, 20))
def test_ids_get_back_the_zeros_that_they_lost(numbers, width):
    recorded = [f"{number:0{width}}" for number in numbers]
    graph, _ = respelt(graph_of([*map(str, numbers), "9999999"]), recorded)
    assert graph.ids == [*recorded, "9999999"]


def test_a_large_table_and_its_links_are_matched_whole(monkeypatch):
    monkeypatch.setattr(respelling, "_PROBED", 5)
    recorded = [f"{number:05}" for number in range(51)]
    graph, _ = respelt(graph_of(list(map(str, range(50))), outside=outside([(0, "50", "")])), recorded)
    assert (graph.ids, loose(graph)) == (recorded[:50], [(0, "00050", "")])


def test_an_id_that_could_be_either_of_two_is_named():
    graph, (note,) = respelt(graph_of(["7"]), ["07", "007"])
    assert graph.ids == ["7"]
    assert "'7' beside '07', '007'" in note


def test_labels_find_the_classes_that_earlier_releases_made_of_lists():
    graph = graph_of(list("abc"), labels=["Mugs", "['Food', 'Tea']", "1.1"])
    classes = ["['Mugs']", "Food; Tea", "1.10"]
    assert respelling.with_known_labels(graph, classes, True, []).labels == classes
