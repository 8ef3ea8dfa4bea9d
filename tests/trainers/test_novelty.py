"""Unfamiliar rows, and inputs that have drifted."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mscgl.graphs.data.context import GraphContext
from mscgl.graphs.data.task import Source
from mscgl.models.statistics.novelty import flattened
from tests.trainers.summaries import department, predictor

ROWS = np.arange(600)
NEW = department(0, 600, seed=1, columns=True).graph


@pytest.fixture(scope="module")
def learned():
    return predictor(department(0, 900, columns=True))


def with_column(name, change):
    return replace(NEW, columns={**NEW.columns, name: [change(cell) for cell in NEW.columns[name]]})


def emptied(graph):
    blank = replace(graph.modalities["text"], missing=np.ones(600, bool))
    return replace(graph, modalities={"text": blank}, texts=[""] * 600, columns={})


def test_ordinary_rows_are_seldom_marked_and_keep_their_calibration(learned):
    outputs = learned(GraphContext(NEW))
    assert outputs.unfamiliar.mean() < 0.03 and learned.accepted(outputs, 0.95).mean() > 0.9
    assert outputs.confidence.mean() == pytest.approx(np.mean(outputs.predicted == ROWS % 3), abs=0.025)
    assert learned.drift(GraphContext(NEW), ROWS) == []


@pytest.mark.parametrize(
    ("graph", "notes"),
    [
        (replace(department(1, 600).graph, columns=NEW.columns), ["the text has drifted: "]),
        (with_column("price", lambda cell: f"{100 * float(cell):.0f}"), ["Is the unit the same?"]),
        (with_column("price", lambda cell: f"{float(cell) / 100:.4f}"), ["Is the unit the same?"]),
        (emptied(NEW), ["text has drifted: 100% of it is empty", "brand has drifted", "price has drifted"]),
    ],
    ids=["another department", "cents", "hundreds", "empty"],
)
def test_unfamiliar_rows_are_marked_and_never_confident_or_accepted(learned, graph, notes):
    outputs = learned(GraphContext(graph))
    marked = outputs.unfamiliar
    assert marked.mean() > 0.95 and outputs.confidence[marked].max() < 0.54
    assert not learned.accepted(outputs, 0.3)[outputs.novelty > 0].any()
    assert (outputs.predicted == learned.logits(GraphContext(graph), ROWS).argmax(axis=1)).all()
    found = learned.drift(GraphContext(graph), ROWS)
    assert len(found) == len(notes) and all(part in note for part, note in zip(notes, found, strict=True))


@pytest.mark.parametrize(
    ("name", "change", "note"),
    [
        ("brand", lambda cell: "", "100% of it is empty"),
        ("brand", lambda cell: cell[::-1], "were never seen"),
    ],
)
def test_a_column_may_drift_without_making_its_rows_unfamiliar(learned, name, change, note):
    context = GraphContext(with_column(name, change))
    (found,) = learned.drift(context, ROWS)
    assert note in found and learned(context).unfamiliar.mean() < 0.03
    assert learned.drift(context, ROWS[:5]) == []


@pytest.mark.parametrize("change", [lambda x: x * 5, lambda x: x + 3, lambda x: x * 1e30])
def test_ready_features_are_marked_far_out_of_range_and_not_before(change):
    options = {"words": False, "source": Source()}
    task, graph = predictor(department(0, **options)), department(0, 600, seed=1, **options).graph
    assert task(GraphContext(graph)).unfamiliar.mean() < 0.005
    modality = graph.modalities["text"]
    graph.modalities["text"] = replace(modality, features=change(modality.features))
    assert task(GraphContext(graph)).unfamiliar.all()


@pytest.mark.parametrize("rows", [9, 30])
def test_a_task_of_few_rows_does_not_find_everything_unfamiliar(rows):
    assert predictor(department(0, rows))(GraphContext(NEW)).unfamiliar.mean() < 0.05


@given(st.lists(st.floats(0.01, 1), min_size=2, max_size=6), st.floats(0, 50))
def test_flattening_is_smooth_and_keeps_the_order_of_the_classes(weights, novelty):
    before = np.array([weights]) ** 4 / np.sum(np.array(weights) ** 4)
    after, near = (flattened(before, np.array([one])) for one in (novelty, novelty + 1e-3))
    assert after.sum() == pytest.approx(1) and after.max() <= before.max() + 1e-12
    assert (np.diff(after[0, before[0].argsort()]) >= 0).all() and np.abs(after - near).max() < 1e-3
