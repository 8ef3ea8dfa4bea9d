"""The choices that make a cell. Importing this does not import torch."""

from typing import Literal, get_args

from mscgl.base.settings import Settings

Correlation = Literal["const", "gcn", "gat", "sym-gat", "mgat", "cos", "linear"]
Aggregation = Literal["sum", "mean", "max", "mlp"]
Activation = Literal["tanh", "relu", "identity", "softplus", "leaky_relu", "relu6", "elu"]

CORRELATIONS: tuple[Correlation, ...] = get_args(Correlation)
AGGREGATIONS: tuple[Aggregation, ...] = get_args(Aggregation)
ACTIVATIONS: tuple[Activation, ...] = get_args(Activation)


class CellChoice(Settings):
    """One cell: h_u = activation(W · aggregation{e_uv · h_v : v in N(u)} + W_self · h_u)."""

    correlation: Correlation | Literal["none"]
    """How a neighbour's weight e_uv is found. With `none`, it reads none: h_u = activation(W · h_u)."""
    aggregation: Aggregation
    """How the weighted neighbours are combined."""
    activation: Activation
    """The function applied last."""
    self_path: bool
    """Whether a node's own features have a matrix of their own, W_self."""

    def __str__(self) -> str:
        if self.correlation == "none":
            return f"dense/{self.activation}"
        return f"{self.correlation}/{self.aggregation}/{self.activation}{'+self' if self.self_path else ''}"

    @classmethod
    def dense(cls, activation: Activation) -> "CellChoice":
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
