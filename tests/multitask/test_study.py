import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from mscgl.base.errors import MscglError
from mscgl.cluster.study import Study
from mscgl.graphs.collections.folds import deal
from mscgl.multitask.settings import settings_for
from mscgl.search.objective import Outcome
from mscgl.search.objectives.multitask_jobs import Part, Trial
from mscgl.search.objectives.multitask_space import MultitaskSpace, with_parameters
from mscgl.search.schedule import run_inline
from tests.multitask.proteins import SMALL, make_dataset

CPU = torch.device("cpu")


def space(trial):
    trial.suggest_float("x", 0, 1)
    return {"constant": 1}


def objective(parameters, device):
    score = -abs(parameters["x"] - 0.7)
    yield from (score - 1, score)
    yield Outcome(score, {"note": "kept"})


def finish(folder, objective, trials=10):
    study = Study(folder, space, objective, trials, first={"x": 0.5})
    run_inline(study, CPU)
    return study


def test_an_interrupted_study_ends_as_an_uninterrupted_one(tmp_path):
    started = []

    def interrupted(parameters, device):
        started.append(parameters["x"])
        for step, report in enumerate(objective(parameters, device)):
            if (len(started), step) in {(1, 1), (7, 0)}:
                raise KeyboardInterrupt
            yield report

    folder = tmp_path / "100% odd?name"
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            finish(folder, interrupted)
    resumed, whole = finish(folder, interrupted), finish(tmp_path / "whole", objective)
    assert resumed.records == whole.records
    assert [record.number for record in resumed.records] == list(range(10))
    assert len(started) == 12 and len(set(started)) == 10 and started[0] == 0.5
    assert {record.status for record in whole.records} == {"complete", "stopped early"}
    assert whole.best.score == max(record.score for record in whole.records if record.status == "complete")
    assert whole.best.details == {"note": "kept"} and whole.best.parameters["constant"] == 1
    assert finish(folder, objective, trials=11).records[:10] == whole.records


def test_crashes_and_divergence_are_recorded_and_never_win(tmp_path):
    def failing(parameters, device):
        yield math.nan if parameters["x"] == 0.5 else 1 / 0

    study = finish(tmp_path, failing, trials=2)
    assert [(record.status, record.score) for record in study.records] == [
        ("diverged", None),
        ("crashed", None),
    ]
    with pytest.raises(MscglError, match="trial 1: crashed ZeroDivisionError"):
        _ = study.best


def test_a_trial_never_sees_its_folds_test_graphs():
    graphs = make_dataset().graphs
    tested = np.repeat(deal(graphs, 4, 0) == 1, np.diff(graphs.node_offsets))

    def reports(spoiled):
        changed = replace(
            graphs,
            attributes=np.where(spoiled[:, None], 1e6, graphs.attributes).astype(np.float32),
            node_labels=np.where(spoiled, 1 - graphs.node_labels, graphs.node_labels),
        )
        part = Part(lambda: changed, {"node": 2, "graph": 2}, seed=0, folds=4, fold=2)
        return list(Trial(part, settings_for(overrides=SMALL))({"training.epochs": 4}, CPU))

    assert reports(tested) == reports(tested & False) != reports(~tested)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_space_starts_at_the_settings_and_leaves_fixed_ones(tmp_path, preset):
    settings = settings_for(preset, overrides={"network.layers": 5, "training.epochs": 7})
    searched = MultitaskSpace(settings, ["node", "graph"], {"network.width"}, graphs=100)
    study = Study(tmp_path, searched, lambda *_: iter([Outcome(0)]), 3, first=searched.first)
    run_inline(study, CPU)
    first, *others = (with_parameters(settings, record.parameters) for record in study.records)
    assert first == with_parameters(settings, {}) and first not in others
    assert {other.network.width for other in others} == {settings.network.width}
    assert {"loss.alpha", "loss.tie", "training.batch_size", "network.pooling"} <= searched.first.keys()
