import math
from dataclasses import replace

import numpy as np
import optuna
import pytest
import torch
from optuna.distributions import FloatDistribution

from mscgl.base.errors import MscglError
from mscgl.graphs.collections.folds import deal
from mscgl.multitask.settings import settings_for
from mscgl.search.schedule import run_inline
from mscgl.search.settings import SearcherSettings
from mscgl.search.trial import Report
from mscgl.search.tuning.multitask_jobs import Objective, TrainingGraphs, with_parameters
from mscgl.search.tuning.multitask_space import multitask_space
from mscgl.search.tuning.study import Tuning, values_of
from tests.multitask.proteins import SMALL, make_dataset

CPU = torch.device("cpu")
SPACE = {"x": FloatDistribution(0, 1)}


def objective(parameters, device):
    score = -abs(parameters["x"] - 0.7)
    yield from (Report(score - 1), Report(score), Report(score, {"note": "kept"}, last=True))


def finish(folder, objective, trials=10):
    study = Tuning(folder, SPACE, {"x": 0.5, "constant": 1}, objective, trials, SearcherSettings(), 0)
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
    table = whole.table()
    assert resumed.table().equals(table) and table["trial"].tolist() == list(range(10))
    assert len(started) == 12 and len(set(started)) == 10 and started[0] == 0.5
    assert set(table["status"]) == {"complete", "stopped early"} and set(table["constant"]) == {1}
    assert whole.best.standings[-1] == table["score"][table["status"] == "complete"].max()
    assert whole.best.details == {"note": "kept"}
    assert finish(folder, objective, trials=11).table()[:10].equals(table)


def test_a_study_that_the_first_release_left_half_done_goes_on(tmp_path):
    old = optuna.create_study(
        storage=f"sqlite:///{tmp_path}/study.db", study_name="mscgl", direction="maximize"
    )
    for end in ({"status": "complete", "score": 9.0, "details": {}}, None):
        trial = old.ask(SPACE)
        trial.set_user_attr("parameters", trial.params)
        if end:
            trial.set_user_attr("end", end)
            old.tell(trial, end["score"])
    for _ in range(2):
        study = finish(tmp_path, objective, trials=3)
        assert study.table()["trial"].tolist() == [0, 1, 2] and study.best.point == old.trials[0].params


def test_crashes_and_divergence_are_recorded_and_never_win(tmp_path):
    def failing(parameters, device):
        yield Report(math.nan if parameters["x"] == 0.5 else 1 / 0)

    study = finish(tmp_path, failing, trials=2)
    assert study.table()["status"].tolist() == ["diverged", "crashed"] and study.table()["score"].isna().all()
    with pytest.raises(MscglError, match="trial 1: crashed: ZeroDivisionError"):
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
        part = TrainingGraphs(lambda: changed, {"node": 2, "graph": 2}, seed=0, folds=4, fold=2)
        return list(Objective(part, settings_for(overrides=SMALL))({"training.epochs": 4}, CPU))

    assert reports(tested) == reports(tested & False) != reports(~tested)


@pytest.mark.parametrize(("preset", "method"), [("default", "controller"), ("paper", "tpe")])
def test_the_space_starts_at_the_settings_and_leaves_fixed_ones(tmp_path, preset, method):
    settings = settings_for(preset, overrides={"network.layers": 5, "training.epochs": 7})
    space = multitask_space(settings, ["node", "graph"], {"network.width"})
    given, searcher = values_of(settings, space), SearcherSettings(method=method)
    study = Tuning(tmp_path, space, given, lambda *_: iter([Report(0, last=True)]), 3, searcher, 0)
    run_inline(study, CPU)
    first, *others = (with_parameters(settings, trial.point) for trial in study.ended)
    assert first == with_parameters(settings, {}) and first not in others
    assert {other.network.width for other in others} == {settings.network.width}
    assert {"loss.alpha", "loss.tie", "network.layers", "network.pooling"} <= space.keys()
