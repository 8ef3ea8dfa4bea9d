"""A picture's features, by a model in timm's or transformers' format."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from mscgl.graphs.data.pictures import decode
from mscgl.graphs.encoders.precision import PackedLinear

_AT_ONCE = {"cpu": 1, "cuda": 64}
"""One picture keeps a CPU busy, and alone it cannot be rounded differently for its company."""


class PictureEncoder:
    """The model's pooled features. The whole picture is squeezed to its input size, so none is cropped."""

    def __init__(self, folder: Path, device: str, dtype: torch.dtype) -> None:
        is_timm = "architecture" in json.loads((folder / "config.json").read_bytes())
        model, self.size, mean, std = (_from_timm if is_timm else _from_transformers)(folder)
        self.model = model.to(device).eval()
        for module in self.model.modules():  # what autocast would otherwise convert for every picture
            if isinstance(module, torch.nn.Linear | torch.nn.Conv2d):
                module.to(dtype)
            if type(module) is torch.nn.Linear:  # torch's own product takes twice as long on AMD
                module.forward = PackedLinear(module.weight, module.bias)  # type: ignore[assignment]
        self.mean, self.std = torch.tensor(mean, device=device), torch.tensor(std, device=device)
        self.device, self.dtype = device, dtype

    def __call__(self, pictures: Sequence[bytes]) -> torch.Tensor:
        size = _AT_ONCE[self.device]
        return torch.cat([self._run(pictures[at : at + size]) for at in range(0, len(pictures), size)])

    def _run(self, pictures: Sequence[bytes]) -> torch.Tensor:
        pixels = [np.asarray(decode(one).resize(self.size, Image.Resampling.BICUBIC)) for one in pictures]
        batch = torch.from_numpy(np.stack(pixels)).to(self.device) / 255
        with torch.autocast(self.device, torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            return self.model(((batch - self.mean) / self.std).permute(0, 3, 1, 2).contiguous()).float()


def _from_timm(folder: Path) -> tuple[torch.nn.Module, tuple[int, int], Any, Any]:
    import timm
    from timm.data import resolve_model_data_config

    if not (folder / "model.safetensors").is_file():  # timm would fall back on a pickle
        raise ValueError("it has no model.safetensors")
    model = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0)
    config = resolve_model_data_config(model)
    _, height, width = config["input_size"]
    return model, (width, height), config["mean"], config["std"]


def _from_transformers(folder: Path) -> tuple[torch.nn.Module, tuple[int, int], Any, Any]:
    from mscgl.graphs.encoders.pretrained import Tower

    if not (path := folder / "preprocessor_config.json").is_file():
        raise ValueError(f"it has no {path.name}")
    config = json.loads(path.read_bytes())
    size = (config.get("do_center_crop", True) and config.get("crop_size")) or config["size"]
    sides = size if isinstance(size, dict) else {"shortest_edge": size}
    width, height = (sides.get(side) or sides["shortest_edge"] for side in ("width", "height"))
    mean, std = (config["image_mean"], config["image_std"]) if config.get("do_normalize", True) else (0, 1)
    return Tower(folder, "vision"), (width, height), mean, std
