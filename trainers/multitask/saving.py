"""A model as one safetensors file, with its settings and names as JSON in the header. Nothing is pickled."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import safetensors
import safetensors.numpy
import torch

from mscgl.base.errors import InputError
from mscgl.base.settings import Settings
from mscgl.models.multitask.inputs import InputScaling
from mscgl.models.multitask.kernel import KernelReadOut
from mscgl.models.multitask.network import MultitaskNetwork
from mscgl.models.multitask.scale import NumberScale
from mscgl.trainers.multitask.model import MultitaskModel
from mscgl.trainers.multitask.settings import EnsembleSettings


class Description(Settings):
    """What the arrays mean."""

    format: Literal[1] = 1
    settings: EnsembleSettings
    attribute_names: tuple[str, ...]
    classes: dict[Literal["node", "graph"], tuple[str, ...]]
    """The class names of each head that was trained."""


@dataclass(frozen=True)
class SavedModel:
    model: MultitaskModel
    description: Description


def to_bytes(model: MultitaskModel, description: Description) -> bytes:
    """The content of a model file."""
    groups = {"scaling": asdict(model.scaling), "kernel": asdict(model.kernel) if model.kernel else {}}
    groups["powers"] = dict(model.powers) | ({} if model.share is None else {"share": model.share})
    groups |= {f"{head}_scale": asdict(scale) for head, scale in model.scales.items()}
    for member, network in enumerate(model.networks):
        groups[f"network{member}"] = {
            name: value.cpu().numpy() for name, value in network.state_dict().items()
        }
    arrays = {
        f"{group}.{name}": np.asarray(array, order="C")
        for group, named in groups.items()
        for name, array in named.items()
    }
    return safetensors.numpy.save(arrays, {"mscgl": description.model_dump_json()})


def load(path: Path) -> SavedModel:
    """The model in a file, on the CPU."""
    try:
        with safetensors.safe_open(path, "np") as file:
            description = Description.model_validate_json(file.metadata()["mscgl"])
            groups: dict[str, dict[str, np.ndarray]] = {}
            for key in file.keys():  # noqa: SIM118, as it is not a mapping
                group, _, name = key.partition(".")
                groups.setdefault(group, {})[name] = file.get_tensor(key)
        settings, scaling = description.settings, InputScaling(**groups["scaling"])
        classes: dict[str, int] = {head: len(names) for head, names in description.classes.items()}
        networks = []
        for member in range(settings.members):
            with torch.device("meta"):  # no memory is taken on the header's word alone
                network = MultitaskNetwork(len(scaling.mean), classes, settings.network)
            state = {name: torch.from_numpy(array) for name, array in groups[f"network{member}"].items()}
            network.load_state_dict(state, assign=True)
            networks.append(network.eval())
        kernel = KernelReadOut(**groups["kernel"]) if "kernel" in groups else None
        powers = {head: float(power) for head, power in groups.get("powers", {}).items()}
        scales = {head: NumberScale(**groups[key]) for head in classes if (key := f"{head}_scale") in groups}
    except (OSError, KeyError, TypeError, ValueError, RuntimeError, safetensors.SafetensorError) as error:
        raise InputError(f"{path}: damaged, or not a model of this version of mscgl: {error}") from None
    share = powers.pop("share", None)
    return SavedModel(MultitaskModel(settings, scaling, networks, kernel, powers, scales, share), description)
