"""The choices that make a cell. Importing this does not import torch."""

from collections.abc import Callable
from typing import Any, Literal, get_args

from mscgl.base.registry import Registry
from mscgl.base.settings import Settings

Aggregation = Literal["sum", "mean", "max", "mlp"]
AGGREGATIONS: tuple[Aggregation, ...] = get_args(Aggregation)
CORRELATIONS: Registry[Callable[..., Any]] = Registry(
    "correlation",
    {
        name: f"{__package__}.correlations:{name.replace('-', '_')}"
        for name in ("const", "gcn", "gat", "sym-gat", "mgat", "cos", "linear")
    },
)
ACTIVATIONS: Registry[Callable[..., Any]] = Registry(
    "activation",
    {
        "tanh": "torch:tanh_",
        "relu": "torch:relu_",
        "identity": "torch:positive",
        "softplus": "torch.nn.functional:softplus",
        "leaky_relu": "torch.nn.functional:leaky_relu_",
        "relu6": "torch.nn.functional:relu6",
        "elu": "torch.nn.functional:elu_",
    },
)
"""In place where the derivative follows from the output, so hand these a tensor that nothing else reads."""


class CellChoice(Settings):
    """One cell: h_u = activation(W · aggregation{e_uv · h_v : v in N(u)} + W_self · h_u)."""

    correlation: str
    """How a neighbour's weight e_uv is found. With `none`, it reads none: h_u = activation(W · h_u)."""
    aggregation: Aggregation
    """How the weighted neighbours are combined."""
    activation: str
    """The function applied last."""
    self_path: bool
    """Whether a node's own features have a matrix of their own, W_self."""

    def __str__(self) -> str:
        if self.correlation == "none":
            return f"dense/{self.activation}"
        return f"{self.correlation}/{self.aggregation}/{self.activation}{'+self' if self.self_path else ''}"

    @classmethod
    def dense(cls, activation: str) -> "CellChoice":
        """The cell that reads no neighbour."""
        return cls(correlation="none", aggregation="sum", activation=activation, self_path=False)

    @property
    def learned(self) -> bool:
        """Whether the weights are a softmax of learned scores, rather than fixed by the graph."""
        return self.correlation not in ("none", "const", "gcn")

    def canonical(self, literal: bool) -> "CellChoice":
        """The one choice that stands for all that compute this function.

        Softmax weights total 1, so Σe·h equals Σe·h / Σe. The literal `mean` divides by the degree instead.
        """
        if self.learned and self.aggregation == "sum" and not literal:
            return self.model_copy(update={"aggregation": "mean"})
        return self
