"""What every method must do."""

from dataclasses import replace

import pytest
import torch

from mscgl.base.terminal import Terminal
from mscgl.pipeline.method_runs import METHODS
from mscgl.pipeline.methods import MethodJob
from mscgl.runs.experiments import Experiment
from mscgl.runs.settings import run_settings
from mscgl.trainers.baselines.settings import BASELINES
from tests.streams import make_task

pytestmark = pytest.mark.usefixtures("few_trees")

ON_FEATURES = [method for method in METHODS if method not in ("tfidf", "encoder-finetune")]


def run(method, tasks, settings, sampled=(), any_task=False):
    resolved = run_settings(settings=settings)
    job = MethodJob(method, resolved, resolved.baselines, lambda: {resolved.seed: tasks}, sampled, any_task)
    return job(torch.device("cpu"))


def test_every_baseline_is_offered():
    assert ("mscgl", *BASELINES.own) == METHODS


@pytest.fixture(scope="module")
def texts(worded, tmp_path_factory):
    stream, settings = worded
    experiment = Experiment(stream, tmp_path_factory.mktemp("out"), run_settings(settings=settings), [0])
    return experiment.encoded(map, Terminal(quiet=True), test=True)[0]


@pytest.mark.parametrize("method", METHODS)
def test_it_learns_tasks_of_different_classes_and_never_reads_a_test_label(method, tasks, texts, small):
    tasks = tasks if method in ON_FEATURES else texts
    result, rows = run(method, tasks, small), list(range(1, len(tasks) + 1))
    assert [len(row) for row in result.accuracy] == [len(row) for row in result.validation] == rows
    when_learned = result.accuracy[-1] if method == "joint" else [row[-1] for row in result.accuracy]
    assert min(when_learned) >= 70
    assert None not in result.accuracy[-1]
    sizes = [size for size in result.stored_parameters if size is not None]
    assert sizes == sorted(set(sizes)) and result.cpu_seconds > 0
    if method not in ("finetune", "lwf", "ewc", "mas", "gem", "twp", "joint"):
        assert result.figures()["af"] == 0
    assert (result.validation[-1][0] is None) == (method != "linear"), "a refit's nodes are not held out"

    if method != "joint":
        first = replace(tasks[0], test_labels=("no such class",) * len(tasks[0].test_nodes))
        again = run(method, [first], small)
        assert (again.validation, again.accuracy) == (result.validation[:1], [[0]])


@pytest.mark.parametrize("method", METHODS)
def test_with_no_task_named_it_chooses_among_all_the_classes_so_far(method, tasks, texts, small):
    """The texts' second task has the first one's classes too."""
    result = run(method, tasks[:2] if method in ON_FEATURES else texts, small, any_task=True)
    first, second = result.accuracy[-1]
    if method in ("mscgl", "joint", "tfidf"):
        assert min(first, second) >= 80
    elif method == "finetune":
        assert first < 50 < 80 <= second
    else:
        assert max(first, second) >= 50 and result.accuracy[0][0] >= 70


def test_a_network_learns_a_task_that_brings_no_new_class(texts, small):
    assert run("lwf", texts[::-1], small, any_task=True).accuracy[-1][1] >= 70


@pytest.fixture(scope="module")
def unlike(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unlike")
    options = [
        {"widths": {"text": 12, "image": 8}},
        {"widths": {"text": 5}, "degree": 0},
        {"widths": {"text": 12, "image": 8}, "classes": 3},
    ]
    return [make_task(folder / str(number), signal=4, **each) for number, each in enumerate(options)]


@pytest.mark.parametrize("method", ON_FEATURES[1:])
def test_tasks_may_differ_in_inputs_lack_edges_or_be_sampled(method, unlike, small):
    settings = small | {"scale": {"batch": 16, "steps": 1, "fanout": 2}, "training.refit": method == "gem"}
    result = run(method, unlike, settings, sampled={"2"})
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
