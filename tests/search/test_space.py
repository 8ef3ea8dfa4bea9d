"""Architectures as points, and the settings that narrow them."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mscgl.graphs.data.task import Graph, Modality, Source
from mscgl.runs.settings import RunSettings, run_settings
from mscgl.search.nas.space import ArchitectureSpace
from mscgl.search.searchers import RandomSearch

CELLS = {"search.space.cells.x": ["gat/mean/relu+self", "gcn/sum/elu"]}
ONE_CELL = {
    "search.space": {"correlation": "gcn", "aggregation": "sum", "activation": "elu", "self_path": True}
}


def space_of(modalities="x", preset="default", settings=()):
    return ArchitectureSpace(
        Graph(["a"], dict.fromkeys(modalities, Modality(np.ones((1, 1)), Source()))),
        run_settings(preset, settings=settings),
    )


def drawn(space, count, seed=0):
    points = RandomSearch(space.distributions).ask(np.random.default_rng(seed))
    return [space.decode(point) for point in itertools.islice(points, count)]


@given(st.integers(0, 10**6), st.sampled_from(["x", "abc"]))
def test_an_architecture_is_its_own_point_and_a_point_of_any_other_task(seed, modalities):
    space, other = space_of(modalities), space_of("pq")
    for architecture in drawn(space, 10, seed):
        assert space.decode(space.encode(architecture)) == architecture
        assert other.decode(space.encode(architecture)).depth == architecture.depth


def test_the_papers_space_has_28_operator_pairs_in_its_own_frame_and_lies_in_the_default_but_for_width():
    paper, default = space_of(preset="paper"), space_of()
    assert paper.at_most == (28 * 7) ** 2
    for architecture in drawn(paper, 20):
        assert architecture.model_dump(exclude_defaults=True).keys() == {"cells"}
        assert default.decode(paper.encode(architecture)).model_dump(
            exclude={"cells", "width"}
        ) == architecture.model_dump(exclude={"cells", "width"})


def test_choices_that_compute_the_same_count_as_one():
    cells = {
        each.cells["x"][0] for each in drawn(space_of(settings={"search.space.activation": "relu"}), 2000)
    }
    assert len(cells) == 23 * 2 + 1  # with the dense cell


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        (CELLS, "x: gat/mean/relu+self > gcn/sum/elu"),
        (ONE_CELL, "x: gcn/sum/elu+self > gcn/sum/elu+self"),
        (
            CELLS | {"search.space": {"depth": 5, "residual": True}, "training.dropout": 0.1},
            "x: gat/mean/relu+self > 4 × gcn/sum/elu; width 48, residual",
        ),
    ],
)
def test_fixed_cells_are_one_architecture(settings, text):
    assert set(map(str, drawn(space_of(settings=settings), 20))) == {text}


@pytest.mark.parametrize(("key", "value"), [("store.rows", 16), ("store.first_rows", 8), ("model.width", 32)])
def test_a_row_budget_that_is_given_is_kept_to(key, value):
    assert {(each.width, each.growth) for each in drawn(space_of(settings={key: value}), 30)} == {(None, 1)}


@pytest.mark.parametrize("listed", [False, True])
def test_training_settings_that_are_given_are_not_searched_even_over_a_runs_own_config(listed):
    values = {"training": {"epochs": 7, "dropout": 0.3, "learning_rate": 0.1, "choose_by": "accuracy"}}
    values["training"]["weight_decay"] = 0.1
    if listed:
        everything = RunSettings().model_dump(mode="json")
        assert RunSettings.model_validate(everything) == RunSettings()
        values = everything | {"training": everything["training"] | values["training"]}
    settings = RunSettings.model_validate(values)
    assert (settings.training.stretch, settings.search.metric) == (1, None)
    space = settings.search.space
    assert space.dropout == space.learning_rate == space.weight_decay == (None,)
    assert RunSettings.model_validate(settings.model_dump(mode="json")) == settings
