"""What a study may change in the multi-task model. A parameter's name is its setting's dotted key."""

from collections.abc import Collection

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from mscgl.search.space import Space
from mscgl.search.tuning.study import values_of
from mscgl.trainers.multitask.settings import EnsembleSettings


def multitask_space(settings: EnsembleSettings, heads: Collection[str], fixed: Collection[str]) -> Space:
    """Around the given settings. EdgePool is left out, as its loop over edges would take most of the time."""
    rate, decay = settings.training.learning_rate, settings.training.weight_decay
    space: dict[str, BaseDistribution] = {
        "network.dropout": FloatDistribution(0, max(0.6, settings.network.dropout)),
        "training.learning_rate": FloatDistribution(rate / 5, rate * 5, log=True),
    }
    choices: dict[str, tuple] = {
        "network.convolution": ("gcn", "graphconv", "cheb", "gat", "sage"),
        "network.width": (32, 64, 128),
        "network.layers": (1, 2, 3, 4),
        "training.batch_size": (16, 32, 64),
    }
    if decay:
        space["training.weight_decay"] = FloatDistribution(decay / 100, decay * 10, log=True)
    else:
        choices["training.weight_decay"] = (0.0, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1)
    if "graph" in heads:
        choices["network.pooling"] = ("readout", "sag", "attention", "sort", "diff")
    if len(heads) > 1:
        choices["loss.tie"] = (0.0, 1e-4, 1e-3, 1e-2, 1e-1)
        if settings.loss.weights == "gradnorm":
            space["loss.alpha"] = FloatDistribution(0, max(3.0, settings.loss.alpha))
    for key, given in values_of(settings, choices).items():
        space[key] = CategoricalDistribution(list(dict.fromkeys([*choices[key], given])))
    return {key: space[key] for key in sorted(space) if key not in fixed}
