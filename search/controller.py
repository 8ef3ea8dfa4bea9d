"""The LSTM controller (Zoph and Le, 2017; Gao et al., 2020), set to learn in tens of trials.

It climbs Σ (reward − baseline) · log π(point) + β · entropy. Five things make it quick: it starts from
weights that were learned on other graphs; each step replays the latest trials, whose mean reward is the
moving baseline; names that end alike, such as every cell's `activation`, share their tokens; it first learns
from the run's earlier studies, the more the likelier they are; and half of the later proposals only vary a
good trial.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mscgl.search.ranking import Reward
from mscgl.search.settings import ControllerSettings
from mscgl.search.space import Space, inside, place_of, value_at
from mscgl.search.trial import Point
from mscgl.trainers.adam import AdamW

_UNITS = 100
_BINS = 5
"""The tokens of a range of numbers."""
_RECURRENT_RATE = 0.02
"""The LSTM's learning rate over that of the tokens' biases: each logit sums a hundred of its outputs."""
_BETAS = 0.5, 0.99
_DRAWS, _FIRST_DRAWS = 32, 6
_PRIOR_STEPS = 8
_FRESH, _VARYING, _GOOD_SHARE = 4, 0.5, 0.25
"""So many proposals are drawn whole. Of the later ones, that share vary a trial in that best share."""
Start = Mapping[tuple[str, Any], float]
"""The first logit of each token, by the last part of its name and its value."""


class PriorStudy(NamedTuple):
    """An earlier study's rewards, and how like this one it was, from 0 to 1."""

    likeness: float
    rewards: Sequence[Reward]


class _Policy(nn.Module):
    """Reads the names in turn, and at each the token that was chosen for the one before."""

    def __init__(self, space: Space, start: Start) -> None:
        super().__init__()
        vocabulary: dict[tuple[str, Any], int] = {}
        options = [
            [
                vocabulary.setdefault((name.rpartition(".")[2], option), len(vocabulary))
                for option in getattr(each, "choices", range(_BINS))
            ]
            for name, each in space.items()
        ]
        self.counts = dict(zip(space, map(len, options), strict=True))
        padded = nn.utils.rnn.pad_sequence(list(map(torch.tensor, options)), True, padding_value=-1)
        self.tokens, self.absent = padded.clamp(min=0), padded < 0
        self.embedding = nn.Embedding(len(vocabulary), _UNITS)
        self.lstm = nn.LSTM(_UNITS, _UNITS)
        self.heads = nn.Parameter(torch.zeros(len(vocabulary), _UNITS))
        self.bias = nn.Parameter(torch.tensor([start.get(token, 0.0) for token in vocabulary]))

    def forward(self, chosen: Tensor) -> Tensor:
        """Log-probabilities [names, points, options] along the options that were chosen, [names, points]."""
        previous = self.embedding(self.tokens.gather(1, chosen))[:-1]
        outputs, _ = self.lstm(nn.functional.pad(previous, (0, 0, 0, 0, 1, 0)))
        logits = outputs @ self.heads[self.tokens].mT + self.bias[self.tokens][:, None]
        return logits.masked_fill(self.absent[:, None], -1e9).log_softmax(dim=2)

    @torch.no_grad()
    def walk(self, points: int, choose: Callable[[str, np.ndarray], np.ndarray]) -> None:
        """For each name in turn, `choose` gets probabilities [points, options] and picks options."""
        previous, weights = torch.zeros(points, _UNITS), list(self.lstm.parameters())
        state = previous, previous
        for (name, count), padded in zip(self.counts.items(), self.tokens, strict=True):
            state, tokens = torch.lstm_cell(previous, state, *weights), padded[:count]
            logits = nn.functional.linear(state[0], self.heads[tokens], self.bias[tokens])
            previous = self.embedding.weight[tokens[choose(name, logits.softmax(dim=1).numpy())]]


class Controller:
    """A searcher that learns by REINFORCE."""

    def __init__(
        self,
        space: Space,
        settings: ControllerSettings,
        seed: int,
        prior: Sequence[PriorStudy] = (),
        start: Start | None = None,
    ) -> None:
        self.space, self._settings, self._prior = space, settings, list(prior)
        self._good: list[Point] = []
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self._policy = _Policy(space, start or {})
        policy, rate = self._policy, settings.learning_rate
        slow = [weight for weight in policy.parameters() if weight is not policy.bias]
        self._optimisers = (
            AdamW([policy.bias], rate, 0, _BETAS),
            AdamW(slow, _RECURRENT_RATE * rate, 0, _BETAS),
        )

    def ask(self, random: np.random.Generator) -> Iterator[Point]:
        """The first draw is the policy's own. Later ones stray from it more and more, to find a new one."""
        self._learn_prior()
        places: dict[str, list[float]] = {}
        good = (
            self._good[random.integers(len(self._good))] if self._good and random.random() < _VARYING else {}
        )
        best = {
            name: value for name, value in inside(self.space, good).items() if not self.space[name].single()
        }
        drawn = min(1, (self._settings.changes or len(best)) / max(1, len(best)))

        def draw(straying: np.ndarray, name: str, chances: np.ndarray) -> np.ndarray:
            options = chances.shape[1]
            if name in best:
                chances *= drawn
                chances[:, self._token(name, best[name])] += 1 - drawn
            chances = (1 - straying) * chances + straying / options
            chosen = (chances.cumsum(axis=1)[:, :-1] <= random.random((len(chances), 1))).sum(axis=1)
            places[name] = ((chosen + random.random(len(chances))) / options).tolist()
            return chosen

        for straying in itertools.cycle(np.split(np.linspace(0, 1, _DRAWS)[:, None] ** 2, [_FIRST_DRAWS])):
            self._policy.walk(len(straying), partial(draw, straying))
            for row in range(len(straying)):
                yield {name: value_at(self.space[name], some[row]) for name, some in places.items()}

    def tell(self, rewards: Sequence[Reward]) -> dict[str, float]:
        self._learn_prior()
        recent, due = rewards[-self._settings.window :], len(rewards) % self._settings.every == 0
        if len(rewards) >= _FRESH:
            ranked = sorted(rewards, key=lambda reward: -reward.value)
            self._good = [one.point for one in ranked[: math.ceil(_GOOD_SHARE * len(ranked))]]
        baseline = float(np.mean([reward.value for reward in recent]))
        entropy = self._step(recent, learn=due and len(recent) > 1)
        return {"reward": recent[-1].value, "baseline": baseline, "entropy": entropy}

    def _token(self, name: str, value: Any) -> int:
        """−1 for a value that the space lacks."""
        place, options = place_of(self.space[name], value), self._policy.counts[name]
        return -1 if place is None else min(int(place * options), options - 1)

    def _learn_prior(self) -> None:
        while self._prior:
            likeness, rewards = self._prior.pop(0)
            for _ in range(round(likeness * min(_PRIOR_STEPS, len(rewards) - 1))):
                self._step(rewards, learn=True)

    def _step(self, rewards: Sequence[Reward], learn: bool) -> float:
        """Gives the entropy. A value that a point lacks, or that the space lacks, teaches nothing."""
        values = torch.tensor([reward.value for reward in rewards], dtype=torch.float32)
        chosen = torch.tensor(
            [
                [self._token(name, one[name]) if name in one else -1 for one, _ in rewards]
                for name in self.space
            ]
        )
        log_chances = self._policy(chosen.clamp(min=0))
        entropy = -(log_chances.exp() * log_chances).sum() / len(rewards)
        if learn:
            taken = log_chances.gather(2, chosen.clamp(min=0)[..., None])[..., 0] * (chosen >= 0)
            gain = ((values - values.mean()) * taken.sum(dim=0)).mean()
            (-gain - self._settings.entropy * entropy).backward()
            for optimiser in self._optimisers:
                optimiser.step()
                optimiser.zero_grad()
        return entropy.item()
