"""All the settings of a run, and the presets."""

from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from mscgl.base.configuration import Overrides, as_mapping, flatten, read_yaml, resolve
from mscgl.graphs.encoders.settings import EncoderSettings
from mscgl.graphs.folders.settings import DataSettings
from mscgl.runs.folder import CONFIG_FILE
from mscgl.search.resources import ResourceSettings
from mscgl.search.settings import LearnerSettings
from mscgl.trainers.baselines.settings import BaselineSettings


class RunSettings(LearnerSettings):
    """What `--config` and `--set` address."""

    data: DataSettings = DataSettings()
    encoders: EncoderSettings = EncoderSettings()
    resources: ResourceSettings = ResourceSettings()
    baselines: BaselineSettings = BaselineSettings()

    @model_validator(mode="after")
    def _encode_where_trials_run(self) -> Self:
        if self.resources.gpus_per_trial == 0:
            self.__dict__["encoders"] = self.encoders.model_copy(update={"gpu": False})
        return self


RUN_WIDE: dict[str, Any] = {"seed": True, "model": True, "store": {"retention", "sharing"}}
"""Those that all the tasks of a run have in common. Each task records the others that it was learned with."""

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "quick": {
        "search": {"most_trials": 6, "effort": 40, "finalists": 1, "ensemble": 3},
        "scale.steps": 4,
        "encoders.choose": "none",
    },
    "search": {"search": {"required": True, "most_trials": 12, "patience": 12, "effort": 120, "workers": 3}},
    "best": {
        "encoders.choose": "large",
        "search": {
            "most_trials": 64,
            "patience": 24,
            "promise": 0.01,
            "effort": 2400,
            "finalists": 3,
            "ensemble": 16,
            "workers": 4,
        },
    },
    "paper": {
        "encoders": {
            "text": "google-bert/bert-base-uncased",
            "image": "timm/vit_base_patch16_224.augreg2_in21k_ft_in1k",
        },
        "model": {"literal": True, "linear_path": False},
        "training": {
            "epochs": 300,
            "learning_rate": 1e-4,
            "weight_decay": 0,
            "averaging": 0,
            "check_every": 1,
            "patience": 100,
            "choose_by": "accuracy",
            "refit": False,
        },
        "store": {"retention": "overwrite", "sharing": "aggregation", "lambda_b": 1e-3, "lambda_o": 1e-3},
        "search": {
            "trials": 400,
            "rungs": [],
            "finalists": 1,
            "ensemble": 1,
            "carry": False,
            "controller": {"window": 8, "every": 8, "changes": None},
            "space.self_path": False,
        },
        "scale.part_nodes": None,
        "baselines": {"epochs": 300, "learning_rate": 1e-4},
    },
}


def typed_keys(preset: str | None, config: str | Path | None, settings: Overrides) -> set[str]:
    """The keys of the settings that a command itself gives."""
    from_file = read_yaml(Path(config)) if config else {}
    return {*flatten(PRESETS[preset or "default"]), *flatten(from_file), *as_mapping(settings)}


def run_settings(
    preset: str | None = None,
    config: str | Path | None = None,
    settings: Overrides = (),
    seed: int | None = None,
    workers: int | None = None,
    run: Path | None = None,
) -> RunSettings:
    """The settings that the options of a command come to, on top of those that the `run` folder has."""
    named = {"seed": seed, "resources.workers": workers}
    overrides = as_mapping(settings) | {key: value for key, value in named.items() if value is not None}
    presets, path = PRESETS, run and run / CONFIG_FILE
    if path and path.is_file():
        recorded = flatten(resolve(RunSettings, PRESETS, config=path).model_dump(mode="json"))
        steered = {key for values in PRESETS.values() for key in flatten(values)} if preset else set()
        kept = {
            key: value
            for key, value in recorded.items()
            if key not in steered and not key.startswith("resources.")
        }
        presets = {name: kept | flatten(values) for name, values in PRESETS.items()}
    resolved = resolve(RunSettings, presets, preset or "default", config, overrides)
    if any(key.startswith(("members", "search.")) for key in typed_keys(preset, config, settings)):
        resolved.check_plug_ins()
    return resolved
