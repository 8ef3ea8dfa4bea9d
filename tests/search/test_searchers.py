"""One contract for every searcher, and what the controller adds to it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mscgl.search.nas.controller import Controller
from mscgl.search.searchers import RandomSearch, Reward, ask_for_new
from mscgl.search.settings import ControllerSettings
from mscgl.search.space import FIELDS, SearchSpace, SpaceSettings, parse_cell

SEARCHERS = {
    "random": lambda seed: RandomSearch(),
    "controller": lambda seed: Controller(ControllerSettings(), seed),
}
every_searcher = pytest.mark.parametrize("make", SEARCHERS.values(), ids=SEARCHERS)


def space_of(modalities=("x",), literal=False, **settings):
    return SearchSpace(modalities, SpaceSettings(**settings), literal)


def search(searcher, space, reward, trials, seed=0):
    """The architectures tried, until the budget is spent or one gets the full reward."""
    random, rewards = np.random.default_rng(seed), []
    while len(rewards) < trials and not (rewards and rewards[-1].value == 1):
        architecture = ask_for_new(searcher, space, {one.architecture for one in rewards}, random)
        rewards.append(Reward(architecture, reward(architecture)))
        searcher.tell(space, rewards)
    return [one.architecture for one in rewards]


def likeness(architecture, best=parse_cell("gcn/max/elu+self")):  # noqa: B008
    return np.mean(
        [getattr(cell, name) == getattr(best, name) for *_, cell in architecture.slots() for name in FIELDS]
    )


def test_the_whole_space_has_23_different_operator_pairs_and_the_papers_28():
    assert space_of().size == (23 * 7 * 2) ** 2
    assert space_of(literal=True, self_path=False).size == (28 * 7) ** 2


@given(st.integers(0, 10**6))
def test_tokens_round_trip(seed):
    space = space_of(["a", "b", "c"])
    architecture = next(RandomSearch().ask(space, np.random.default_rng(seed)))
    assert space.decode(space.encode(architecture)) == architecture
    assert architecture in space
    assert architecture not in space_of(["a", "b"])


@every_searcher
def test_a_small_space_is_covered_with_no_repeat(make):
    space = space_of(
        correlation=["gat", "gcn"], aggregation=["sum", "mean"], activation="relu", self_path=True
    )
    assert (
        len(set(search(make(0), space, lambda architecture: likeness(architecture) / 2, 9)))
        == space.size
        == 9
    )


@every_searcher
def test_fixed_choices_are_kept(make):
    space = space_of(["a", "b"], aggregation="sum", cells={"b": ["cos/max/tanh", "const/mlp/elu+self"]})
    for architecture in search(make(0), space, likeness, 6):
        assert [str(cell) for cell in architecture.cells["b"]] == ["cos/max/tanh", "const/mlp/elu+self"]
        assert all(
            cell.aggregation == ("mean" if cell.learned else "sum") for cell in architecture.cells["a"]
        )


@every_searcher
def test_a_restored_searcher_goes_on_as_the_first_does(make):
    space, first, second = space_of(), make(0), make(1)
    search(first, space, likeness, 6)
    second.restore(first.state())
    assert search(first, space, likeness, 6, seed=1) == search(second, space, likeness, 6, seed=1)


def test_the_controller_finds_the_best_of_a_toy_reward_sooner_than_random_search():
    space = space_of(correlation=["const", "gcn", "gat"], activation=["relu", "tanh", "elu"])
    assert space.size > 4000
    needed = {
        name: [len(search(make(seed), space, likeness, 150, seed)) for seed in range(3)]
        for name, make in SEARCHERS.items()
    }
    assert max(needed["controller"]) < 80 < min(needed["random"])
