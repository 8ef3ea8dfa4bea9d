"""What Optuna may change in the multi-task model. A parameter's name is its setting's dotted key."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, get_args

from mscgl.models.multitask.settings import Convolution
from mscgl.trainers.multitask.settings import ModelSettings

if TYPE_CHECKING:
    import optuna


@dataclass(frozen=True)
class Range:
    """Real values between two bounds."""

    low: float
    high: float
    log: bool = False


def with_parameters(settings: ModelSettings, parameters: Mapping[str, Any]) -> ModelSettings:
    """The model's part of the settings, with a trial's values in place."""
    values = settings.model_dump(include=set(ModelSettings.model_fields))
    for key, value in parameters.items():
        group, _, name = key.rpartition(".")
        (values[group] if group else values)[name] = value
    return ModelSettings.model_validate(values)


class MultitaskSpace:
    """A define-by-run space around the given settings, which are its `first` point.

    Every trial gets the same number of epochs, so that scores at the same epoch can be compared. EdgePool is
    left out, as its Python loop over the edges would take most of a study's time.
    """

    def __init__(self, settings: ModelSettings, heads: Collection[str], fixed: Collection[str], graphs: int):
        training = settings.training
        rate, decay = training.learning_rate, training.weight_decay or 1e-4
        options: dict[str, Sequence[Any] | Range] = {
            "network.convolution": get_args(Convolution),
            "network.width": (32, 64, 128),
            "network.layers": (1, 2, 3, 4),
            "network.dropout": Range(0, max(0.6, settings.network.dropout)),
            "training.learning_rate": Range(rate / 5, rate * 5, log=True),
            "training.weight_decay": Range(decay / 100, decay * 10, log=True),
            "training.batch_size": (16, 32, 64),
        }
        if not training.weight_decay:
            options["training.weight_decay"] = (0.0, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1)
        if "graph" in heads:
            options["network.pooling"] = ("readout", "sag", "attention", "sort", "diff")
        if len(heads) > 1:
            options["loss.tie"] = (0.0, 1e-4, 1e-3, 1e-2, 1e-1)
            if settings.loss.weights == "gradnorm":
                options["loss.alpha"] = Range(0, max(3.0, settings.loss.alpha))
        self._options = {key: option for key, option in options.items() if key not in fixed}
        values = settings.model_dump()
        self.first = {key: values[key.split(".")[0]][key.split(".")[1]] for key in self._options}
        self._epochs = training.epochs_for(round(graphs * (1 - training.validation)))

    def __call__(self, trial: "optuna.Trial") -> dict[str, Any]:
        for key, option in self._options.items():
            if isinstance(option, Range):
                trial.suggest_float(key, option.low, option.high, log=option.log)
            else:
                trial.suggest_categorical(key, list(dict.fromkeys([*option, self.first[key]])))
        return {"training.epochs": self._epochs}
