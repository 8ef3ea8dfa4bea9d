"""`finetune`, which the other networks adapt, and the two that need no defence against forgetting."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor
from torch.nn import functional

from mscgl.graphs.data.task import Graph, Labelled, TrainingTask
from mscgl.models.linear.scaling import Scaling
from mscgl.trainers.baselines.backbone import Backbone
from mscgl.trainers.baselines.baseline import Setup, data_size, scaling_size
from mscgl.trainers.baselines.feed import Feed, TaskBatches
from mscgl.trainers.baselines.separate import with_earlier_classes
from mscgl.trainers.gnn.batches import Batch, Batches
from mscgl.trainers.gnn.loop import Learner, Training, outputs
from mscgl.trainers.settings import TrainingSettings

_NO_SUCH_CLASS = -1e4


def train(
    learner: Learner, rows: Batches, val: Batches, both: Batches | None, settings: TrainingSettings
) -> float | None:
    """Train, and keep the epoch that was best on the validation nodes.

    With `both`, refit as MSCGL does: start again, and train as long on them. Returns the accuracy before it.
    """
    start = copy.deepcopy(learner.state_dict()) if both else {}
    training = Training(learner, rows, val, settings).run()
    training.keep_best()
    if best := both and training.best:
        learner.load_state_dict(start)
        Training(learner, both, None, settings).run(best.epoch).keep_best()
    learner.zero_grad()
    learner.eval()
    return best.accuracy if best else None


class Finetune(Learner):
    """Keep training the one backbone, with a new head for each task.

    With no task named, the softmax spans all the classes so far, and the first task's scaling serves all.
    """

    before_refit: float | None = None

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.setup, self.backbone = setup, Backbone(setup)
        self._reading: list[tuple[bool, Mapping[str, Scaling]]] = []
        self._classes: tuple[str, ...] = ()

    def forward(self, batch: Batch) -> Tensor:
        return self.backbone(batch)

    def learn(self, tasks: Sequence[TrainingTask]) -> Iterator[int]:
        for task in with_earlier_classes(tasks) if self.setup.any_task else tasks:
            feed = self.start(task)
            self.fit([(task, feed)])
            self.remember(
                replace(task, train=task.train + task.val) if self.setup.training.refit else task, feed
            )
            yield feed.task + 1

    def start(self, task: TrainingTask) -> Feed:
        """Add a task's head."""
        scalings = self._reading[0][1] if self.setup.any_task and self._reading else None
        feed = Feed(len(self._reading), task.graph, self.setup, task.name in self.setup.sampled, scalings)
        self._reading.append((feed.sampled, feed.inputs.scalings))
        self._classes = task.classes
        self.backbone.add(task)
        return feed

    def fit(self, feeds: Sequence[tuple[TrainingTask, Feed]]) -> None:
        """An epoch takes each of those tasks in turn."""

        def batches(rows: Callable[[TrainingTask], Labelled], training: bool) -> TaskBatches:
            return TaskBatches(
                [part for task, feed in feeds for part in feed.batches(rows(task), training).parts]
            )

        own = self.setup.baselines.model_dump(include={"epochs", "learning_rate"})
        self.before_refit = train(
            self,
            batches(lambda task: task.train, True),
            batches(lambda task: task.val, False),
            batches(lambda task: task.train + task.val, True) if self.setup.training.refit else None,
            self.setup.training.model_copy(update=own),
        )

    def remember(self, task: TrainingTask, feed: Feed) -> None:
        """The last look at a task's data."""

    def scores(self, graph: Graph, nodes: np.ndarray, task: int = -1) -> np.ndarray:
        """Log-probabilities."""
        batches = Feed(task, graph, self.setup, *self._reading[task]).batches(Labelled(nodes, 0 * nodes))
        return outputs(self, batches)[0].log_softmax(dim=1).numpy()

    def predict(self, task: int, graph: Graph, nodes: np.ndarray) -> np.ndarray:
        return self.scores(graph, nodes, task).argmax(axis=1)

    def choose(self, graph: Graph, nodes: np.ndarray) -> np.ndarray:
        return np.array(self._classes, object)[self.scores(graph, nodes).argmax(axis=1)]

    @property
    def stored(self) -> int:
        scalings = sum(scaling_size(scalings) for _, scalings in self._reading)
        return scalings + sum(weight.numel() for weight in self.backbone.parameters())


class Joint(Finetune):
    """All tasks at once: an epoch takes each in turn, through its own head. It must keep all their data."""

    _data = 0

    def forward(self, batch: Batch) -> Tensor:
        """Padded to one width, so that the tasks' validation nodes can be scored together."""
        logits = self.backbone(batch)
        widest = max(len(head.get_parameter("bias")) for head in self.backbone.heads)
        return functional.pad(logits, (0, widest - logits.shape[1]), value=_NO_SUCH_CLASS)

    def learn(self, tasks: Sequence[TrainingTask]) -> Iterator[int]:
        self.fit([(task, self.start(task)) for task in tasks])
        self._data = sum(data_size(task.graph, task.train, task.val) for task in tasks)
        yield len(tasks)

    @property
    def stored(self) -> int:
        return super().stored + self._data


class OwnBackbone(Finetune):
    """Of one task alone."""

    def __init__(self, setup: Setup, task: TrainingTask) -> None:
        super().__init__(setup)
        self.fit([(task, self.start(task))])
