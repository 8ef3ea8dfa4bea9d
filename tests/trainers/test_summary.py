"""The summary's sums, and the choice among tasks by them."""

from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from mscgl.graphs.data.context import GraphContext
from mscgl.graphs.data.links import Links
from mscgl.graphs.data.task import NO_LABELS, Graph, Labelled, Modality, Source, UpdateBatch
from mscgl.models.statistics import classes as summaries
from mscgl.trainers.inference.routing import Router
from mscgl.trainers.members.neighbours import Neighbours
from mscgl.trainers.members.summary import Summary
from tests.trainers.summaries import department, predictor

ROWS = np.arange(900)
OWNERS = ROWS // 300


def fitted(task, rows):
    return Summary(Summary.fit(task, [], rows).weights)


def mixture(**options):
    """300 unseen rows of each of three departments."""
    return reduce(Graph.followed_by, (department(number, seed=1, **options).graph for number in range(3)))


def router(sizes=(300, 300, 300), **options):
    return Router({str(at): predictor(department(at, rows, **options)) for at, rows in enumerate(sizes)})


def shares(chooser, graph, rows=ROWS, known=(NO_LABELS,) * 3):
    return chooser.shares({str(at): GraphContext(graph, one) for at, one in enumerate(known)}, rows)


def accuracy(found):
    return np.mean(found.argmax(axis=1) == OWNERS)


def with_features(graph, change):
    return replace(
        graph,
        modalities={
            name: replace(one, features=change(one.features)) for name, one in graph.modalities.items()
        },
    )


@pytest.fixture(scope="module")
def small():
    task = department(0, 30, columns=True)
    return task, fitted(task, task.train + task.val)


@given(st.lists(st.integers(0, 29), unique=True, min_size=1).map(sorted))
def test_rows_that_are_relabelled_and_then_corrected_leave_the_sums_as_they_were(small, nodes):
    task, whole = small
    right = (task.train + task.val).of(np.array(nodes))
    wrong, summary = Labelled(right.nodes, (right.labels + 1) % 3), whole
    for added, removed in ((wrong, right), (right, wrong)):
        summary = Summary(
            summary.partial_fit(UpdateBatch(task.graph, added, removed, NO_LABELS, task.classes, None))
        )
    for name, array in whole.arrays.items():
        np.testing.assert_allclose(
            summary.arrays[name], array, atol=1e-4, rtol=1e-6 * (array.dtype.kind == "f")
        )


def test_rows_and_a_class_that_come_later_give_the_sums_of_all_at_once(small):
    task, whole = small
    rows = task.train + task.val
    early = (rows.labels < 2) & (rows.nodes < 25)
    first = replace(
        task,
        classes=task.classes[:2],
        train=rows.of(early & (rows.nodes < 20)),
        val=rows.of(early & (rows.nodes >= 20)),
    )
    batch = UpdateBatch(task.graph, rows.of(~early), NO_LABELS, NO_LABELS, task.classes, None)
    later = fitted(first, rows.of(early)).partial_fit(batch)
    for name, array in whole.arrays.items():
        np.testing.assert_allclose(
            later.arrays[name], array, atol=1e-4, rtol=1e-6 * (array.dtype.kind == "f")
        )


def test_its_size_is_bounded_and_a_small_class_keeps_its_words(monkeypatch):
    monkeypatch.setattr(summaries, "_ENTRIES", 2000)
    monkeypatch.setattr(summaries, "_ROWS", 100)
    task = department(0, 900, widths={"text": 2000})
    train, val = (part.of((part.labels > 0) | (part.nodes < 15)) for part in (task.train, task.val))
    summary = fitted(replace(task, train=train, val=val), train + val)
    assert len(summary.statistics.tables["text"].keys) == 2000
    assert sum(array.nbytes for array in summary.arrays.values()) < 1.3e6
    assert (
        summary.decision_function(GraphContext(task.graph), np.arange(0, 15, 3))[-1].argmax(axis=1) == 0
    ).all()


@pytest.mark.parametrize(
    "options",
    [
        {"widths": {}},
        {"words": False},
        {"words": False, "widths": {"text": 900}, "signal": 9},
        {"words": False, "widths": {}, "columns": True},
    ],
    ids=["words", "features", "wide features", "columns"],
)
def test_each_kind_of_input_finds_the_task_even_of_few_rows(options):
    right = shares(router((600, 300, 45), **options), mixture(**options)).argmax(axis=1) == OWNERS
    assert right.reshape(3, 300).mean(axis=1).min() > 0.85


def test_shares_mean_what_they_say():
    found = shares(router(words=False, signal=2), mixture(words=False, signal=2))
    np.testing.assert_allclose(found.sum(axis=1), 1, atol=1e-5)
    assert 0.6 < accuracy(found) < 0.85 and found.max(axis=1).mean() == pytest.approx(
        accuracy(found), abs=0.05
    )


def test_neither_the_batch_nor_the_order_of_the_tasks_changes_a_share():
    chooser, graph = router(signal=1, columns=True), mixture(signal=1, columns=True)
    whole, alone = shares(chooser, graph), GraphContext(graph.of(np.array([700])))
    again = chooser.shares(dict.fromkeys("210", alone), np.arange(1))
    np.testing.assert_allclose(np.log(again[0, ::-1]), np.log(whole[700]), atol=1e-3)


@pytest.mark.parametrize(
    "change", [lambda x: x + 1.7e9, lambda x: x * 1e25, lambda x: x * np.logspace(-6, 6, 24)]
)
def test_an_offset_or_a_unit_changes_no_share(change):
    tasks = [department(number, words=False) for number in range(3)]
    moved = Router(
        {one.name: predictor(replace(one, graph=with_features(one.graph, change))) for one in tasks}
    )
    graph = mixture(words=False)
    np.testing.assert_allclose(
        shares(moved, with_features(graph, change)), shares(router(words=False), graph), atol=1e-3
    )


def test_one_wild_row_does_not_upset_the_choice():
    tasks, graph = [department(number, words=False) for number in range(3)], mixture(words=False)
    tasks[1].graph.modalities["text"].features[5] = graph.modalities["text"].features[5] = 1e30
    found = shares(Router({task.name: predictor(task) for task in tasks}), graph)
    assert np.isfinite(found).all()
    assert accuracy(found) > accuracy(shares(router(words=False), mixture(words=False))) - 0.01


def test_tasks_with_other_inputs_are_compared_in_what_they_share_and_get_no_row_that_lacks_theirs():
    both, other = {"image": 8, "text": 24}, Source(encoder="another encoder")
    tasks = [
        department(0, widths=both),
        department(1, source=other),
        department(2, widths={"image": 8}, words=False),
    ]
    graph, chooser = mixture(widths=both), Router({task.name: predictor(task) for task in tasks})
    graph.modalities["image"] = replace(graph.modalities["image"], missing=OWNERS == 1)
    found = shares(chooser, graph)
    assert accuracy(found) > 0.9 and not found[OWNERS == 1, 2].any()


def test_tasks_that_share_nothing_are_told_apart_by_what_each_finds_unfamiliar():
    tasks = [department(at, words=False, signal=9, source=Source(encoder=str(at))) for at in range(3)]
    assert (
        accuracy(
            shares(Router({task.name: predictor(task) for task in tasks}), mixture(words=False, signal=9))
        )
        > 0.95
    )


def test_inputs_that_a_task_never_had_filled_say_nothing():
    task, graph = department(0, columns=True), mixture(columns=True)
    blank = replace(task.graph.modalities["text"], missing=np.ones(300, bool))
    empty = replace(task.graph, modalities={"text": blank}, columns={"brand": [""] * 300})
    tasks = {"0": predictor(replace(task, graph=empty))}
    tasks |= {str(at): predictor(department(at, columns=True)) for at in (1, 2)}
    assert accuracy(shares(Router(tasks), graph)) > 0.95
    assert np.mean(tasks["0"](GraphContext(graph), ROWS[:300]).predicted == ROWS[:300] % 3) > 0.9


def test_a_row_with_no_input_gets_shares_all_the_same():
    blank = Modality(np.zeros((1, 24)), Source(), np.ones(1, bool))
    found = shares(router(), Graph(["a"], {"text": blank}, texts=[""]), np.arange(1))
    np.testing.assert_allclose(found, 1 / 3, atol=1e-6)


@pytest.fixture(scope="module")
def linked():
    """Weak features, and links within the departments."""
    random = np.random.default_rng(0)
    pairs = random.integers(300, size=(2, 3000)) + 300 * random.integers(3, size=3000)
    return router(words=False, signal=1.5), replace(mixture(words=False, signal=1.5), links=Links.of(pairs))


def test_links_help_and_the_neighbours_labels_more_but_never_a_rows_own(linked):
    chooser, graph = linked
    known = [Labelled(nodes, 0 * nodes) for nodes in np.split(ROWS, 3)]
    alone, around = shares(chooser, graph.unlinked()), shares(chooser, graph)
    told = shares(chooser, graph, known=known)
    assert accuracy(alone) + 0.1 < accuracy(around) < accuracy(told)
    np.testing.assert_allclose(shares(chooser, graph, ROWS[:1]), around[:1], atol=1e-5)
    known[:2] = known[0].of(slice(1, None)), known[1] + Labelled(ROWS[:1], ROWS[:1])
    np.testing.assert_allclose(shares(chooser, graph, ROWS[:1], known), told[:1], atol=1e-5)


def test_a_link_to_an_old_row_of_a_task_speaks_for_that_task(linked):
    chooser, graph = linked
    new = graph.of(np.arange(1)).unlinked()
    joined = replace(new.followed_by(graph.of(np.array([700]))), links=Links(np.array([[0], [1]])))
    before, after = (
        chooser.shares({"0": GraphContext(new), "1": GraphContext(new), "2": GraphContext(one)}, ROWS[:1])
        for one in (new, joined)
    )
    assert after[0, 2] > max(0.5, 2 * before[0, 2])


def test_a_task_without_a_summary_is_named():
    old = predictor(department(1))
    old.statistics = None
    assert list(Router({"new": predictor(department(0)), "old": old}).unable) == ["old"]


def test_the_neighbours_member_reads_their_words_and_stores_nothing_new():
    task = department(0, widths={})
    pairs = 3 * np.random.default_rng(0).integers(100, size=(2, 900)) + np.arange(900) % 3
    task = replace(task, graph=replace(task.graph, links=Links.of(pairs)))
    own, around = (member.fit(task, [], task.train + task.val).weights for member in (Summary, Neighbours))
    assert safetensors.numpy.save(own.arrays) == safetensors.numpy.save(around.arrays)
    new = department(0, seed=1, widths={}).graph
    graph = replace(new, links=task.graph.links, texts=[""] * 30 + new.texts[30:])
    near, far = Neighbours(around).decision_function(GraphContext(graph), np.arange(30)).argmax(axis=2)
    assert near.tolist() == far.tolist() == [0, 1, 2] * 10
