"""The search, the trainers and the store together."""

from dataclasses import replace

import numpy as np
import pytest

from mscgl.base.errors import MscglError
from mscgl.graphs.data.task import Labelled
from mscgl.models.gnn.architecture import Architecture
from mscgl.pipeline.stream import Observer
from mscgl.search.schedule import Failure, deliver
from tests.learning import learn_inline, measured, probabilities
from tests.streams import make_task

pytestmark = pytest.mark.usefixtures("few_trees")

ONE_CELL = {
    "search.space": {"correlation": "gcn", "aggregation": "mean", "activation": "softplus", "self_path": True}
}


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stream")
    return [
        make_task(folder / name, classes=[f"{name}0", f"{name}1"], nodes=120, seed=seed)
        for seed, name in enumerate("abc")
    ]


class Recorder(Observer):
    def __init__(self, interrupt_after=None):
        self.trials, self.interrupt_after = [], interrupt_after

    def on_trial(self, trial, figures):
        self.trials.append(trial)
        if len(self.trials) == self.interrupt_after:
            raise KeyboardInterrupt


def test_exact_retention_survives_later_tasks_relearning_and_forgetting(tmp_path, tasks):
    a, b, c = tasks
    store = learn_inline(tmp_path, [a, b])
    before = [probabilities(store, task) for task in (a, b)]
    learn_inline(tmp_path, [c])
    np.testing.assert_array_equal(probabilities(store, a), before[0])
    learn_inline(tmp_path, [a], {"seed": 1})
    assert store.manifest().names == ["b", "c", "a"]
    assert not np.array_equal(probabilities(store, a), before[0])
    store.forget("a")
    store.forget("c")
    np.testing.assert_array_equal(probabilities(store, b), before[1])


def test_overwrite_changes_earlier_tasks_and_adds_no_block(tmp_path, tasks):
    settings = ONE_CELL | {"store.retention": "overwrite", "model.linear_path": False}
    store = learn_inline(tmp_path, tasks[:1], settings)
    before = probabilities(store, tasks[0])
    learn_inline(tmp_path, tasks[1:2], settings)
    assert len(store.manifest().blocks) == 4
    assert np.abs(np.log(probabilities(store, tasks[0]) / before)).max() > 0.1


@pytest.mark.parametrize("retention", ["exact", "overwrite"])
@pytest.mark.parametrize("linear_path", [True, False])
def test_the_stored_model_is_the_one_that_was_validated(tmp_path, retention, linear_path):
    settings = {"training.refit": False, "search.carry": False, "search.trials": 1, "search.ensemble": 1}
    settings |= {"store.retention": retention, "model.linear_path": linear_path}
    for seed in range(3):
        task = make_task(tmp_path / f"t{seed}", classes=4, nodes=400, signal=1, seed=seed)
        store, val = learn_inline(tmp_path / "run", [task], settings), task.training.val
        answered = probabilities(store, task, known=task.training.train)
        accuracy = 100 * np.mean(answered[val.nodes].argmax(axis=1) == val.labels)
        assert accuracy == pytest.approx(
            store.manifest().tasks[-1].card.validation_accuracy, abs=2 * linear_path
        )


def test_tasks_may_differ_in_modalities_widths_classes_and_edges(tmp_path):
    options = [
        {"widths": {"text": 12}, "classes": 3},
        {"widths": {"text": 12, "image": 8, "sound v1.2": 5}, "degree": 0},
        {"widths": {"text": 20, "image": 8}, "classes": 4},
    ]
    tasks = [
        make_task(tmp_path / f"t{i}", nodes=160, signal=3, seed=i, **one) for i, one in enumerate(options)
    ]
    store = learn_inline(tmp_path / "run", tasks)
    assert min(measured(store, task).accuracy for task in tasks) > 85
    shared = [
        (block.task, block.key.modality)
        for block in store.manifest().blocks.values()
        if block.parent and not block.key.layer
    ]
    assert set(shared) == {("t1", "text"), ("t2", "image")}


def test_no_architecture_is_tried_twice_weak_ones_stop_and_winners_come_first(tmp_path, tasks):
    recorder = Recorder()
    store = learn_inline(tmp_path, tasks[:2], {"search.trials": 8}, observer=recorder)
    leader = store.manifest().tasks[0].members["network"].spec["networks"][0]
    first, second = recorder.trials[:8], recorder.trials[8:]
    assert len({trial.architecture for trial in first}) == len({trial.architecture for trial in second}) == 8
    assert {(trial.status, trial.curve[-1].epoch) for trial in recorder.trials} == {
        ("stopped", 5),
        ("finished", 10),
    }
    assert second[0].architecture.cells == Architecture(**leader["architecture"]).cells
    assert [trial.origin for trial in second] == ["probe"] + ["controller"] * 7


@pytest.mark.parametrize("after", [3, 5, 8])
def test_an_interrupted_search_goes_on_as_an_unbroken_one(tmp_path, tasks, after):
    whole, head, tail, settings = Recorder(), Recorder(after), Recorder(), {"search.trials": 5}
    unbroken = learn_inline(tmp_path / "unbroken", tasks[:2], settings, observer=whole)
    with pytest.raises(KeyboardInterrupt):
        learn_inline(tmp_path / "resumed", tasks[:2], settings, observer=head)
    resumed = learn_inline(tmp_path / "resumed", tasks[(after - 1) // 5 : 2], settings, observer=tail)
    assert [trial.architecture for trial in head.trials + tail.trials] == [
        trial.architecture for trial in whole.trials
    ]
    np.testing.assert_array_equal(probabilities(resumed, tasks[1]), probabilities(unbroken, tasks[1]))


def test_when_every_trial_diverges_the_error_says_so_and_a_second_try_starts_afresh(tmp_path, tasks):
    with pytest.raises(MscglError, match=r"a: every trial failed\n\d × diverged"):
        learn_inline(tmp_path, tasks[:1], {"training.learning_rate": 1e30})
    assert learn_inline(tmp_path, tasks[:1]).manifest().tasks[0].card.trials == 3


def test_the_paper_preset_has_no_self_path_and_no_linear_path(tmp_path, tasks):
    stored = learn_inline(tmp_path, tasks[:2], preset="paper").load("b")
    assert "+self" not in stored.card.architecture
    assert list(stored.members) == ["network"]
    assert [len(block.units) for block in stored.members["network"].blocks] == [24] * 4


def test_an_imbalance_of_20_to_1_is_not_answered_with_the_majority(tmp_path):
    task = make_task(tmp_path / "task", classes=21, nodes=2100, signal=1.3, degree=0, widths={"x": 30})

    def two_classes(part):
        return Labelled(part.nodes, (part.labels == 0).astype(int))

    training = task.training
    training = replace(
        training, classes=("common", "rare"), train=two_classes(training.train), val=two_classes(training.val)
    )
    task = replace(
        task,
        training=training,
        test_labels=tuple("rare" if label == "c0" else "common" for label in task.test_labels),
    )
    result = measured(learn_inline(tmp_path / "run", [task]), task)
    assert result.confusion[1][1] >= 3
    assert result.accuracy > 85
    assert result.calibration_error < 5


def eagerly(order, ran, failing=()):
    """Takes every job that is offered, as a large cluster would, and ends the one at that place first."""

    def run(schedule, device):
        running = []
        while not schedule.finished:
            running += iter(schedule.next_job, None)
            if running:
                job = running.pop(order)
                ran.append(key := (job.data().name, job.name))
                if key in failing and ran.count(key) == 1:
                    schedule.on_failure(job, Failure("crashed", "its worker died"))
                else:
                    deliver(schedule, job, next(job(device)))

    return run


@pytest.mark.parametrize("order", [0, -1])
@pytest.mark.parametrize("case", ["apart", "shared rows", "failure"])
def test_idle_workers_start_on_the_next_task_and_change_no_answer(tmp_path, tasks, order, case):
    a, b, c = tasks
    if case == "shared rows":  # it inherits from a, which takes some validation rows away
        train, val = a.training.train, a.training.val
        moved = np.arange(len(train.nodes)) < 5
        b = replace(
            a, training=replace(a.training, name="b", train=train.of(~moved), val=val + train.of(moved))
        )
    settings, ran = {"members": ["features", "linear", "summary"], "training.refit": False}, []
    failing = [("b", "summary")] * (case == "failure" and order == -1)
    alone = learn_inline(tmp_path / "alone", [a, b, c], settings)
    many = learn_inline(tmp_path / "many", [a, b, c], settings, run=eagerly(order, ran, failing))
    for task in (a, b, c):
        np.testing.assert_allclose(probabilities(many, task), probabilities(alone, task), atol=1e-4)
    assert ran.count(("b", "summary")) == 1 + (case == "shared rows") + len(failing)
    assert ran.index(("b", "linear")) > ran.index(("a", "linear"))
    assert (ran[0][0] == "b") == (order == -1)
