"""The shape of the multi-task network."""

from typing import Literal

from pydantic import Field, PositiveInt

from mscgl.base.settings import Settings

Convolution = Literal["gcn", "graphconv", "cheb", "gat", "sage", "mean"]
Pooling = Literal["sag", "diff", "sort", "edge", "attention", "readout"]


class NetworkSettings(Settings):
    """A shared encoder, then a branch for nodes and one for graphs."""

    heads: Literal["both", "node", "graph"] = "both"
    """Which labels to learn. `both` learns whichever the data has."""
    convolution: Convolution = "graphconv"
    """PyG's GCNConv, GraphConv, ChebConv (K = 3), GATConv (4 heads), SAGEConv, or SAGEConv as of 2019."""
    width: int = Field(64, ge=4, le=4096, multiple_of=4)
    """Units in each convolution."""
    layers: int = Field(3, ge=1, le=32)
    """Convolutions in the shared encoder."""
    embed_inputs: bool = True
    """Pass each node's inputs through a dense layer before the first convolution."""
    residual: bool = True
    """Add each layer's input to its output, where the widths agree."""
    batch_norm: bool = True
    """Normalise each layer's output, and the read-out."""
    context: bool = True
    """Halfway through the encoder, tell each node the mean of its graph."""
    node_layers: int = Field(0, ge=0, le=32)
    """Convolutions in the node branch."""
    pooling: Pooling = "readout"
    """SAGPool, DiffPool, SortPool, EdgePool, global attention, or just the encoder's maximum and mean."""
    levels: int = Field(3, ge=1, le=32)
    """Convolutions in the graph branch, each followed by a pooling where that is hierarchical."""
    ratio: float = Field(0.5, gt=0, lt=1)
    """The share of nodes that a level of SAGPool keeps, and of clusters that one of DiffPool does."""
    scorer: Literal["gcn", "graphconv"] = "gcn"
    """The convolution that scores nodes in SAGPool."""
    slots: int = Field(30, ge=1, le=4096)
    """The nodes that SortPool keeps, and the size of graph that DiffPool's first ratio applies to."""
    graph_width: int = Field(256, ge=1, le=16384)
    """Units in the dense layer after the read-out."""
    head_widths: tuple[PositiveInt, ...] = Field((64, 32), min_length=1)
    """The hidden layers that end each branch."""
    dropout: float = Field(0.2, ge=0, le=0.95)
    """After each head's first layer."""
