"""What every method must do."""

from dataclasses import replace

import pytest
import torch

from mscgl.runs.settings import run_settings
from mscgl.search.objectives.method_runs import METHODS
from mscgl.search.objectives.methods import MethodJob
from mscgl.trainers.baselines.registry import BASELINES
from tests.streams import make_task

every_method = pytest.mark.parametrize("method", METHODS)


def run(method, tasks, settings, sampled=()):
    resolved = run_settings(settings=settings)
    job = MethodJob(method, resolved, resolved.baselines, lambda: {resolved.seed: tasks}, sampled)
    return job(torch.device("cpu"))


def test_every_baseline_is_offered():
    assert ("mscgl", *BASELINES) == METHODS


@every_method
def test_it_learns_tasks_of_three_two_and_four_classes_and_never_reads_a_test_label(method, tasks, small):
    result = run(method, tasks, small)
    assert [len(row) for row in result.accuracy] == [len(row) for row in result.validation] == [1, 2, 3]
    when_learned = result.accuracy[-1] if method == "joint" else [row[-1] for row in result.accuracy]
    assert min(when_learned) >= 70
    assert None not in result.accuracy[-1]
    sizes = [size for size in result.stored_parameters if size is not None]
    assert sizes == sorted(set(sizes)) and result.cpu_seconds > 0
    if method in ("mscgl", "independent", "linear", "linear-refit"):
        assert result.figures()["af"] == 0

    relabelled = [replace(task, test_labels=("no such class",) * len(task.test_nodes)) for task in tasks]
    again = run(method, relabelled, small)
    assert again.validation == result.validation
    assert again.accuracy[-1] == [0, 0, 0]


@pytest.fixture(scope="module")
def unlike(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unlike")
    options = [
        {"widths": {"text": 12, "image": 8}},
        {"widths": {"text": 5}, "degree": 0},
        {"widths": {"text": 12, "image": 8}, "classes": 3},
    ]
    return [make_task(folder / str(number), signal=4, **each) for number, each in enumerate(options)]


@pytest.mark.parametrize("method", BASELINES)
def test_tasks_may_differ_in_inputs_lack_edges_or_be_sampled(method, unlike, small):
    result = run(method, unlike, small | {"scale": {"batch": 16, "steps": 1, "fanout": 2}}, sampled={"2"})
    when_learned = result.accuracy[-1] if method == "joint" else [row[-1] for row in result.accuracy]
    assert min(when_learned) >= 70


def test_the_seed_matters(tasks, small):
    one, other = (run("finetune", tasks, small | {"seed": seed, "baselines.epochs": 1}) for seed in (0, 1))
    assert one.validation != other.validation


def test_forgetting_is_measured(tasks, small):
    result = run("finetune", tasks, small | {"baselines.learning_rate": 0.3})
    assert result.figures()["af"] < -5


def test_the_paper_preset_takes_the_self_path_from_the_baselines_too(tasks, small):
    sizes = [
        run("finetune", tasks[:1], small | {"search.space.self_path": allowed}).stored_parameters[0]
        for allowed in ([True, False], False)
    ]
    assert sizes[0] - sizes[1] == 8 * 20 + 8 * 8


@pytest.mark.parametrize("method", ["mscgl", "linear-refit"])
def test_nodes_that_a_refit_trained_on_are_not_measured_as_validation(method, tasks, small):
    result = run(method, tasks[:2], small | {"training.refit": True})
    assert result.validation[1][0] is None and None not in (result.validation[0][0], result.validation[1][1])
