"""The baselines' names, with their settings. Importing this does not import torch."""

from collections.abc import Callable
from typing import Any

from pydantic import Field

from mscgl.base.registry import Registry
from mscgl.base.settings import Settings

_NETWORKS = {
    "finetune": "finetune:Finetune",
    "lwf": "lwf:Lwf",
    "ewc": "importance:Ewc",
    "mas": "importance:Mas",
    "gem": "gem:Gem",
    "twp": "importance:Twp",
    "joint": "composed:joint",
    "independent": "composed:independent",
}
NETWORKS, TFIDF, ENCODER_FINETUNE = tuple(_NETWORKS), "tfidf", "encoder-finetune"
_OTHERS = {
    "linear": "composed:linear",
    "linear-refit": "composed:linear_refit",
    TFIDF: "composed:tfidf",
    ENCODER_FINETUNE: "encoder:encoder_finetune",
}
BASELINES: Registry[Callable[..., Any]] = Registry(
    "baseline", {name: f"{__package__}.{path}" for name, path in (_NETWORKS | _OTHERS).items()}
)
"""Each makes a `Baseline` from a `Setup`."""


class LwfSettings(Settings):
    """Learning without forgetting."""

    weight: float = Field(0.3, ge=0)
    """λ, the weight of distillation."""
    temperature: float = Field(2.0, gt=0)
    """T, which softens the old heads' outputs."""


class EwcSettings(Settings):
    """Elastic weight consolidation."""

    weight: float = Field(1e4, ge=0)
    """λ, the weight of the pull by the Fisher information."""


class MasSettings(Settings):
    """Memory-aware synapses."""

    weight: float = Field(1.0, ge=0)
    """λ, the weight of the pull by the outputs' sensitivity."""


class GemSettings(Settings):
    """Gradient episodic memory."""

    nodes: int = Field(100, ge=1)
    """Nodes remembered from each task."""
    margin: float = Field(0.5, ge=0)
    """γ, the least share of each memory's gradient in a projected step."""


class TwpSettings(Settings):
    """Topology-aware weight preserving."""

    weight: float = Field(1e3, ge=0)
    """λ_l, the weight of the pull by importance for the loss."""
    topology: float = Field(1e3, ge=0)
    """λ_t, the weight of the pull by importance for the attention."""
    beta: float = Field(1e-4, ge=0)
    """β, the weight of the penalty on the gradient's size."""


class EncoderFinetuneSettings(Settings):
    """Training the whole text encoder."""

    epochs: int = Field(8, ge=1)
    """The most epochs that it gets for a task."""
    learning_rate: float = Field(5e-5, gt=0)
    """AdamW's step size."""
    batch: int = Field(32, ge=1)
    """Texts in a step."""


class BaselineSettings(Settings):
    """Read by `compare` and `tune` only. What is not set here, the baselines take from `training`."""

    width: int = Field(256, ge=1)
    """Units in each of the baselines' two cells."""
    epochs: int = Field(40, ge=1)
    """The most epochs that a baseline gets for a task."""
    learning_rate: float = Field(1e-3, gt=0)
    """AdamW's step size for the baselines."""
    importance_nodes: int = Field(100, ge=1)
    """Training nodes on which `ewc` and `mas` estimate importance, at one backward pass each."""
    lwf: LwfSettings = LwfSettings()
    ewc: EwcSettings = EwcSettings()
    mas: MasSettings = MasSettings()
    gem: GemSettings = GemSettings()
    twp: TwpSettings = TwpSettings()
    encoder: EncoderFinetuneSettings = EncoderFinetuneSettings()
