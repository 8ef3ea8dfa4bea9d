"""The LSTM controller (Zoph and Le, 2017; Gao et al., 2020), set to learn in tens of trials.

It climbs Σ (reward − baseline) · log π(architecture) + β · entropy. Two things make it quick: each step
replays the latest trials, whose mean reward is the moving baseline, and every cell's tokens come from the
same heads, so what one cell teaches counts for all.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from mscgl.models.architecture import Architecture
from mscgl.search.searchers import Reward
from mscgl.search.settings import ControllerSettings
from mscgl.search.space import FIELDS, SearchSpace
from mscgl.trainers.store.weights import Arrays

_UNITS = 100
_OPTIONS = max(map(len, FIELDS.values()))
_RECURRENT_RATE = 0.02
"""The LSTM's learning rate over that of the heads' biases: each logit sums a hundred of its outputs."""
_EXCLUDED = -1e4


class _Policy(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(len(FIELDS) * _OPTIONS + 1, _UNITS)
        self.lstm = nn.LSTM(_UNITS, _UNITS, batch_first=True)
        self.heads = nn.Parameter(torch.zeros(len(FIELDS), _OPTIONS, _UNITS))
        self.bias = nn.Parameter(torch.zeros(len(FIELDS), _OPTIONS))

    def forward(self, tokens: Tensor, allowed: Tensor) -> Tensor:
        """Log-probabilities [batch, steps, options] of each step's token, given the tokens before it."""
        field = torch.arange(tokens.shape[1]) % len(FIELDS)
        previous = nn.functional.pad(1 + field * _OPTIONS + tokens, (1, -1))
        hidden, _ = self.lstm(self.embedding(previous))
        logits = torch.einsum("bsu,sou->bso", hidden, self.heads[field]) + self.bias[field]
        return logits.masked_fill(~allowed[: len(field)], _EXCLUDED).log_softmax(dim=2)


class Controller:
    """A searcher that starts uniform and learns by REINFORCE."""

    def __init__(self, settings: ControllerSettings, seed: int) -> None:
        self._settings = settings
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self._policy = policy = _Policy()
        slow = [weight for weight in policy.parameters() if weight is not policy.bias]
        groups = [{"params": [policy.bias]}, {"params": slow, "lr": _RECURRENT_RATE * settings.learning_rate}]
        self._optimiser = torch.optim.Adam(groups, settings.learning_rate, betas=(0.5, 0.99))

    @torch.no_grad()
    def ask(self, space: SearchSpace, random: np.random.Generator) -> Architecture:
        allowed = _mask(space)
        tokens = torch.zeros(1, len(allowed), dtype=torch.int64)
        for step in range(len(allowed)):
            chances = self._policy(tokens[:, : step + 1], allowed)[0, -1].double().exp().numpy()
            tokens[0, step] = random.choice(_OPTIONS, p=chances / chances.sum())
        return space.decode(tokens[0].tolist())

    def tell(self, space: SearchSpace, rewards: Sequence[Reward]) -> dict[str, float]:
        settings, allowed, recent = self._settings, _mask(space), rewards[-self._settings.window :]
        tokens = torch.tensor([space.encode(reward.architecture) for reward in recent])
        values = torch.tensor([reward.value for reward in recent], dtype=torch.float32)
        log_chances = self._policy(tokens, allowed)
        entropy = -(log_chances.exp() * log_chances).sum(dim=(1, 2)).mean()
        if len(recent) > 1 and len(rewards) % settings.every == 0:
            # A canonical token may stand for one that the space allows, and be excluded itself.
            counted = allowed[torch.arange(len(allowed)), tokens]
            log_chance = (log_chances.gather(2, tokens[..., None])[..., 0] * counted).sum(dim=1)
            self._optimiser.zero_grad()
            (-((values - values.mean()) * log_chance).mean() - settings.entropy * entropy).backward()
            self._optimiser.step()
        return {"reward": recent[-1].value, "baseline": values.mean().item(), "entropy": entropy.item()}

    def state(self) -> Arrays:
        tensors = {f"policy.{name}": value for name, value in self._policy.state_dict().items()}
        for index, moments in self._optimiser.state_dict()["state"].items():
            tensors |= {f"adam.{index}.{name}": value for name, value in moments.items()}
        return {name: value.numpy().copy() for name, value in tensors.items()}

    def restore(self, state: Arrays) -> None:
        self._policy.load_state_dict(
            {name: torch.tensor(state[f"policy.{name}"]) for name in self._policy.state_dict()}
        )
        moments: dict[int, dict[str, Tensor]] = {}
        for key in state:
            if key.startswith("adam."):
                _, index, name = key.split(".")
                moments.setdefault(int(index), {})[name] = torch.tensor(state[key])
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})


def _mask(space: SearchSpace) -> Tensor:
    return torch.tensor([[option in options for option in range(_OPTIONS)] for options in space.allowed])
