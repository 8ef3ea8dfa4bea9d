"""What holds for every row: how common each tag is, and how far a range of numbers is from the middle."""

from collections.abc import Sequence

import numpy as np

from mscgl.graphs.data.context import GraphContext
from mscgl.graphs.data.targets import Numbers, Tags, TargetKind
from mscgl.graphs.data.task import Graph, Labelled, TrainingTask, UpdateBatch
from mscgl.models.linear.sums import widened
from mscgl.trainers.members.member import Fit, Member, SourceModel
from mscgl.trainers.stacking.out_of_fold import stacking_rows
from mscgl.trainers.store.weights import Weights


class Prior(Member):
    """It gives the blend its intercepts, so a task that it suits always has it."""

    targets, encoded, intercepts, borrows = (Tags, Numbers), False, True, False

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        target = TargetKind(**weights.spec["kind"]).of(weights.spec["classes"])
        self._logits = target.priors(self.arrays["counts"]).astype(np.float32)

    @classmethod
    def reads(cls, graph: Graph) -> bool:
        return True

    @classmethod
    def fit(cls, task: TrainingTask, source_models: Sequence[SourceModel], trained: Labelled) -> Fit:
        spec = {"kind": task.kind.model_dump(), "classes": list(task.classes)}
        member = cls(Weights({"counts": trained.sizes(len(task.classes))}, spec))
        held_out = member.decision_function(GraphContext(task.graph), stacking_rows(task).nodes)
        return Fit(member.weights, held_out)

    def decision_function(self, context: GraphContext, rows: np.ndarray) -> np.ndarray:
        return self._logits[:, None].repeat(len(rows), axis=1)

    def partial_fit(self, batch: UpdateBatch) -> Weights:
        width = len(batch.classes)
        counts = widened(self.arrays["counts"], width) + batch.added.sizes(width) - batch.removed.sizes(width)
        return Weights({"counts": counts}, self.weights.spec | {"classes": list(batch.classes)})
