"""A search costs what it is worth, and a network is stored for what it adds."""

import time
from dataclasses import replace

import numpy as np
import pytest

from mscgl.graphs.data.task import Labelled
from mscgl.pipeline.assembly import Assembly, Searched
from mscgl.pipeline.assignment import Assignment
from mscgl.runs.settings import run_settings
from mscgl.search.nas.journal import Journal, SearchId
from mscgl.search.nas.statistics import likeness, statistics
from mscgl.trainers.gnn.inputs import CPU
from mscgl.trainers.gnn.judging import METRICS, Judge
from mscgl.trainers.inference.predictor import Predictor
from mscgl.trainers.store import ParameterStore
from mscgl.trainers.store.weights import Weights
from tests.learning import DEEP, learn_inline, measured, probabilities
from tests.streams import make_task
from tests.structures import rings

BRIEF = {"search": {"most_trials": 4, "finalists": 1}, "training": {"epochs": 20, "stretch": 12}}
BRIEF["members"] = ["linear", "labels", "network"]  # `links` would answer the rings by itself


def trials(folder, store):
    record = store.manifest().tasks[-1]
    search = SearchId(task=record.card.name, fingerprint=record.card.search, generation=record.generation)
    return Journal(folder).trials(search)


@pytest.mark.parametrize(("degree", "probes"), [(0, 1), (6, 2)])
def test_where_a_network_adds_nothing_the_probes_are_all_and_none_is_stored(tmp_path, degree, probes):
    task = make_task(tmp_path / "task", nodes=200, signal=1, degree=degree)
    (record,) = learn_inline(tmp_path / "run", [task], base={}).manifest().tasks
    assert record.card.trials == probes and not record.blocks and "network" not in record.members


@pytest.mark.parametrize(("preset", "probes"), [("default", 0), ("best", 1)])
def test_text_with_no_links_costs_no_trial_unless_the_best_is_asked_for(tmp_path, preset, probes):
    task = make_task(tmp_path / "task", nodes=100, signal=5, degree=0)
    graph = replace(task.training.graph, texts=[f"item {node % 2}" for node in range(100)])
    task = replace(task, training=replace(task.training, graph=graph))
    (record,) = learn_inline(tmp_path / "run", [task], preset=preset, base={}).manifest().tasks
    assert record.card.trials == probes and not record.blocks


@pytest.mark.parametrize(
    ("settings", "count"),
    [({"search.trials": 3}, 3), ({"search.space.cells.x": ["gcn/sum/elu"] * 2}, 1)],
)
def test_given_trials_or_cells_are_kept_to_and_their_network_is_stored(tmp_path, settings, count):
    task = make_task(tmp_path / "task", nodes=100, signal=3, degree=0, widths={"x": 5})
    (record,) = learn_inline(tmp_path / "run", [task], settings, base={"training.epochs": 5}).manifest().tasks
    assert record.card.trials == count and "network" in record.members


def test_where_structure_decides_the_search_goes_on_and_trials_run_while_they_improve(tmp_path):
    task = rings()
    store = learn_inline(tmp_path, [task], base=BRIEF)
    tried = trials(tmp_path, store)
    assert len(tried) == 4 and max(trial.curve[-1].epoch for trial in tried) > 20
    assert measured(store, task).accuracy > 95
    assert (
        np.mean(
            np.array(list("ab"))[probabilities(store, task)[task.test_nodes].argmax(1)] == task.test_labels
        )
        > 0.95
    )


def test_the_networks_are_credited_with_what_they_add(tmp_path):
    task, store = rings().training, ParameterStore(tmp_path)
    store.prepare()
    assembly = Assembly(Assignment(task, ""), run_settings(settings=BRIEF), store)
    assembly.fits = {job.name: next(job(CPU)) for job in assembly.jobs(lambda: task)}
    logits = np.eye(2, dtype=np.float32)[assembly.validation.rows.labels]
    perfect = Searched(Weights({}), logits, logits, "", 0)
    worth = assembly.trained(perfect, trials=2).card.contributions
    assert worth["network"].gain > 30


def test_the_effort_ends_a_search_that_is_still_finding_things(tmp_path):
    store = learn_inline(tmp_path, [rings()], {"search.effort": 0.1, "search.most_trials": 24}, base=BRIEF)
    assert 1 <= store.manifest().tasks[0].card.trials <= 3


@pytest.mark.parametrize("settings", [{}, {"members": ["network"], "search.trials": 50}])
def test_after_the_deadline_every_task_is_still_stored(tmp_path, settings):
    tasks = [rings(name, 200, seed) for seed, name in enumerate("ab")]
    store = learn_inline(tmp_path, tasks, settings, base={}, deadline=time.monotonic())
    assert [record.card.trials for record in store.manifest().tasks] == [bool(settings)] * 2
    assert all(np.isfinite(probabilities(store, task)).all() for task in tasks)
    assert [trial.curve[-1].epoch for trial in trials(tmp_path, store)] == [1] * bool(settings)


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    folder, task = tmp_path_factory.mktemp("deep"), rings()
    return folder, task, learn_inline(folder, [task], DEEP | {"members": ["network"]}, base={})


def test_deep_blocks_are_shared_within_the_row_budget_and_retained_exactly(deep):
    folder, first, store = deep
    before, second = probabilities(store, first, known=first.training.train), rings("second", seed=1)
    learn_inline(folder, [second], DEEP | {"members": ["network"], "store.rows": 4}, base={})
    added = [block for block in store.manifest().blocks.values() if block.task == "second"]
    assert [(block.rows, block.parent is not None) for block in added] == [(4, True)] * 5
    np.testing.assert_array_equal(probabilities(store, first, known=first.training.train), before)
    assert measured(store, second).accuracy > 95


def test_a_row_sees_other_rows_labels_and_never_its_own(deep):
    _, task, store = deep
    known = task.training.train
    flipped = Labelled(known.nodes, np.concatenate([1 - known.labels[:1], known.labels[1:]]))
    change = np.abs(probabilities(store, task, known=known) - probabilities(store, task, known=flipped))
    assert change[known.nodes[0]].max() == 0 < change.max()


def test_a_rows_answer_depends_on_no_row_beyond_its_reach(deep):
    _, task, store = deep
    predictor = Predictor(store.load("rings"))
    part = predictor(predictor.context(task.training.graph.of(np.arange(95, 106))), whole=True)
    np.testing.assert_allclose(part.probabilities[5], probabilities(store, task)[100], atol=1e-5)


def test_a_network_is_worth_what_it_adds_and_not_what_it_knows():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=2000)
    others, weaker = (signal * np.eye(2)[labels] + random.normal(size=(2000, 2)) for signal in (2, 1.5))
    judge = Judge("loss", others, Judge("loss")(others, labels)[1])
    (copy_accuracy, _, copy_merit, copy_gain), (accuracy, _, merit, gain) = (
        judge(others, labels),
        judge(weaker, labels),
    )
    assert accuracy < copy_accuracy and merit > copy_merit and gain > 0.1 > copy_gain == 0


@pytest.mark.parametrize(
    ("metric", "value"),
    [("accuracy", 75), ("balanced_accuracy", 50), ("macro_f1", 300 / 7), ("roc_auc", 100)],
)
def test_each_metric_on_answers_that_always_favour_the_common_class(metric, value):
    logits = np.array([[3.0, 0], [3, 0], [2, 0], [1, 0]])
    assert METRICS[metric](logits, np.array([0, 0, 0, 1])) == pytest.approx(value)


def test_tasks_of_one_kind_are_alike(tmp_path):
    ring, again = (statistics(rings(seed=seed).training, 50) for seed in range(2))
    social = statistics(make_task(tmp_path, nodes=600, degree=20).training, 90)
    assert abs(ring["homophily"]) < 0.2 < social["homophily"]
    assert likeness(ring, again) > 0.8 > 0.2 > likeness(ring, social)
