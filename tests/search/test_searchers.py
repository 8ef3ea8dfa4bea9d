"""One contract for every searcher, and what each adds to it."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from mscgl.search.controller import PriorStudy
from mscgl.search.ranking import rewards
from mscgl.search.schedule import run_inline
from mscgl.search.searchers import searcher_for
from mscgl.search.settings import SearcherSettings
from mscgl.search.space import inside, place_of, value_at
from mscgl.search.study import Study
from mscgl.search.trial import Report

MIXED = {
    "kind": CategoricalDistribution(["a", None, 3]),
    "rate": FloatDistribution(1e-4, 1e-1, log=True),
    "share": FloatDistribution(0, 0.6),
    "rows": IntDistribution(2, 48, log=True),
}
CELLS = {f"{cell}.{name}": CategoricalDistribution(range(4)) for cell in range(3) for name in "xy"}
every_searcher = pytest.mark.parametrize("method", ["controller", "random", "tpe"])


class Kept(list):
    def trials(self):
        return list(self)

    def add(self, trial, product):
        self.append(trial)
        return trial


def search(method, space, score, trials, seed=0, log=(), prior=(), first=()):
    searcher = searcher_for(space, SearcherSettings(method=method), "random", seed, prior=prior)

    def work(point):
        return lambda device: iter([Report(score(point), last=True)])

    study = Study(searcher, work, Kept(log), trials, seed, first=first)
    run_inline(study, torch.device("cpu"))
    assert study.finished
    return study.ended


def points(trials):
    return [trial.point for trial in trials]


def threes(point):
    return sum(value == 3 for value in point.values())


@given(st.sampled_from(list(MIXED.values())), st.floats(0, 1, exclude_max=True))
def test_a_value_and_its_place_give_each_other(distribution, place):
    value = value_at(distribution, place)
    assert value_at(distribution, place_of(distribution, value)) == pytest.approx(value)


@every_searcher
def test_proposals_lie_in_the_space_and_differ(method):
    tried = points(search(method, MIXED, lambda point: point["share"], 10))
    assert [inside(MIXED, point) for point in tried] == tried
    assert {tuple(point) for point in tried} == {tuple(MIXED)} and len(set(map(str, tried))) == 10


@every_searcher
def test_a_small_space_is_covered_with_no_repeat_and_then_ends(method):
    space = {name: CategoricalDistribution(range(3)) for name in "xy"}
    assert len(set(map(str, points(search(method, space, threes, 20))))) == 9


@every_searcher
def test_a_replayed_searcher_goes_on_as_the_first_does(method):
    whole = search(method, CELLS, threes, 10)
    assert points(search(method, CELLS, threes, 10, log=whole[:7])) == points(whole)
    assert points(search(method, CELLS, threes, 10, seed=1)) != points(whole)


@every_searcher
def test_it_can_be_told_of_a_point_that_is_partial_or_outside(method):
    first = [{"rate": 5.0, "kind": "other"}, {}]
    assert points(search(method, MIXED, len, 9, first=first))[:2] == first


@pytest.mark.parametrize("method", ["controller", "tpe"])
def test_a_learning_searcher_beats_random_search_on_a_toy_score(method):
    def later(name):
        return np.mean(
            [
                threes(point)
                for seed in range(2)
                for point in points(search(name, CELLS, threes, 30, seed))[20:]
            ]
        )

    assert later(method) > later("random") + 1


def test_the_controller_starts_from_an_earlier_task_as_far_as_it_is_alike():
    earlier = rewards(search("random", CELLS, threes, 24, seed=9))

    def start(likeness):
        prior = [PriorStudy(likeness, earlier)]
        return [
            point
            for seed in range(3)
            for point in points(search("controller", CELLS, len, 4, seed, prior=prior))
        ]

    assert np.mean(list(map(threes, start(1)))) > 2.2 > np.mean(list(map(threes, start(0))))
    assert start(0)[:4] == points(search("controller", CELLS, len, 4))
