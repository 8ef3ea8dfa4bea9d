"""What a member is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mscgl.graphs.data.context import GraphContext, Needs
from mscgl.graphs.data.targets import Classes, Target
from mscgl.graphs.data.task import Graph, Labelled, TrainingTask, UpdateBatch
from mscgl.models.linear.logistic import centred_logits
from mscgl.models.statistics.classes import ClassStatistics
from mscgl.models.text.vocabulary import Vocabulary
from mscgl.trainers.stacking.out_of_fold import OutOfFold, lone_rows
from mscgl.trainers.store.weights import Weights


@dataclass(frozen=True)
class SourceModel:
    """The same member of an earlier task, which was trained on none of this task's held-out rows."""

    classes: tuple[str, ...]
    """The name of each of its outputs."""
    weights: Weights


@dataclass(frozen=True)
class Fit:
    """A fitted member."""

    weights: Weights
    held_out: np.ndarray
    """Logits for the `stacking_rows(task)`, each from a fit that had not seen its group."""
    by_needs: bool = False
    """Whether it has a set of logits for each of the `Needs`, and none for the others."""
    complete: bool = False
    """Whether it has read all that the others have, so that they count only if they add more than chance."""
    borrowed: bool = False
    """Whether it builds on its source models."""


class Member(ABC):
    """One of the estimators that a task blends. An instance is built from its stored weights alone.

    Nothing outside a member tests its type or its name: what it can do is declared here.
    """

    targets: ClassVar[tuple[type, ...]] = (Classes,)
    """The kinds of `Target` that it can predict."""
    needs: ClassVar[Needs] = Needs.ROW
    encoded: ClassVar[bool] = True
    """Whether it may read an encoder's features. If no member does, nothing is encoded."""
    searched: ClassVar[bool] = False
    """Whether the architecture search trains it, in place of `fit`."""
    borrows: ClassVar[bool] = True
    """Whether `fit` reads its source models. If not, it may run before the task before it is stored."""
    routes: ClassVar[bool] = False
    """Whether it has `statistics`."""
    follows_links: ClassVar[bool] = False
    """Whether `partial_fit` is given the rows in their graph, and those again that have new links."""
    lags: ClassVar[bool] = False
    """Whether it may miss a new class, so that the members that cannot should speak for that."""
    intercepts: ClassVar[bool] = False
    """Whether its logits are the same for every row."""
    statistics: ClassStatistics | None = None
    """What chooses among tasks, and tells unfamiliar rows and drift."""
    vocabulary: Vocabulary | None = None
    """How rare each n-gram is, for embeddings and for finding similar rows."""

    def __init__(self, weights: Weights) -> None:
        self.weights, self.arrays = weights, weights.arrays

    @classmethod
    @abstractmethod
    def reads(cls, graph: Graph) -> bool:
        """Whether the graph has anything for it."""

    @classmethod
    def suits(cls, task: TrainingTask) -> bool:
        """Whether it is worth fitting, where it was not asked for by name."""
        return True

    @classmethod
    def fit(cls, task: TrainingTask, source_models: Sequence[SourceModel], trained: Labelled) -> Fit:
        """From the `trained` rows: the training rows and, unless there is no refit, the validation rows."""
        raise NotImplementedError

    @abstractmethod
    def decision_function(self, context: GraphContext, rows: np.ndarray) -> np.ndarray:
        """[rows, outputs] logits, or several, [sets, rows, outputs], for the blend to weigh apart."""

    @classmethod
    def weighed(cls, logits: np.ndarray, target: Target) -> np.ndarray:
        """[sets, rows, outputs]: what a blend weighs of its logits."""
        sets = centred_logits(logits)
        return sets if cls.searched or cls.intercepts else target.pooled(sets)

    @classmethod
    def grows(cls) -> bool:
        """Whether it takes in rows."""
        return cls.partial_fit is not Member.partial_fit

    @property
    def reach(self) -> int:
        """How many links away it looks."""
        return 2 if self.needs else 0

    def embed(self, context: GraphContext) -> np.ndarray | None:
        """[nodes, width]: what its last layer reads, if it has layers."""
        return None

    def partial_fit(self, batch: UpdateBatch) -> Weights | None:
        """New weights from the old ones and the new rows, or None if it cannot."""
        return None


def blended(
    task: TrainingTask, rows: Labelled, has: np.ndarray, fits: Mapping[str, tuple[type[Member], Fit]]
) -> OutOfFold:
    """Some members' held-out logits for the `stacking_rows`, weighed."""
    held_out = {
        name: (None if fit.by_needs else kind.needs, kind.weighed(fit.held_out, task.target))
        for name, (kind, fit) in fits.items()
    }
    complete = [name for name, (_, fit) in fits.items() if fit.complete]
    return OutOfFold.of(rows, has, task.target, held_out, lone_rows(task, rows), complete)
