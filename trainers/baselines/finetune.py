"""`finetune`, which the other networks adapt, and the two that need no defence against forgetting."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from torch import Tensor
from torch.nn import functional

from mscgl.graphs.task import Graph, Labelled, TrainingTask
from mscgl.trainers.baselines.backbone import Backbone
from mscgl.trainers.baselines.baseline import Setup, scaling_size
from mscgl.trainers.baselines.feed import Feed, TaskBatches
from mscgl.trainers.batches import Batch, Batches
from mscgl.trainers.loop import Learner, Training, outputs
from mscgl.trainers.scaling import Scaling

_NO_SUCH_CLASS = -1e4


class Finetune(Learner):
    """Keep training the one backbone, with a new head for each task."""

    before_refit = None

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.setup, self.backbone = setup, Backbone(setup)
        self._reading: list[tuple[bool, Mapping[str, Scaling]]] = []

    def forward(self, batch: Batch) -> Tensor:
        return self.backbone(batch)

    def learn(self, tasks: Sequence[TrainingTask]) -> Iterator[int]:
        for task in tasks:
            feed = self.start(task)
            self.fit(feed.batches(task.train, training=True), feed.batches(task.val))
            self.remember(task, feed)
            yield feed.task + 1

    def start(self, task: TrainingTask) -> Feed:
        """Add a task's head."""
        feed = Feed(len(self._reading), task.graph, self.setup, task.name in self.setup.sampled)
        self._reading.append((feed.sampled, feed.inputs.scalings))
        self.backbone.add(task)
        return feed

    def fit(self, train: Batches, val: Batches) -> None:
        """Train, and keep the epoch that was best on the validation nodes."""
        own = self.setup.baselines.model_dump(include={"epochs", "learning_rate"})
        Training(self, train, val, self.setup.training.model_copy(update=own)).run().keep_best()
        self.zero_grad()
        self.eval()

    def remember(self, task: TrainingTask, feed: Feed) -> None:
        """The last look at a task's data."""

    def predict(self, task: int, graph: Graph, nodes: np.ndarray) -> np.ndarray:
        batches = Feed(task, graph, self.setup, *self._reading[task]).batches(Labelled(nodes, 0 * nodes))
        return outputs(self, batches)[0].argmax(dim=1).numpy()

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
        feeds = [(task, self.start(task)) for task in tasks]
        self.fit(
            TaskBatches([part for task, feed in feeds for part in feed.batches(task.train, True).parts]),
            TaskBatches([part for task, feed in feeds for part in feed.batches(task.val).parts]),
        )
        self._data = sum(data_size(task.graph, task.train, task.val) for task in tasks)
        yield len(tasks)

    @property
    def stored(self) -> int:
        return super().stored + self._data


class Independent:
    """A backbone for each task."""

    before_refit = None

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self.models: list[Finetune] = []

    def learn(self, tasks: Sequence[TrainingTask]) -> Iterator[int]:
        for task in tasks:
            self.models.append(Finetune(self._setup))
            next(self.models[-1].learn([task]))
            yield len(self.models)

    def predict(self, task: int, graph: Graph, nodes: np.ndarray) -> np.ndarray:
        return self.models[task].predict(0, graph, nodes)

    @property
    def stored(self) -> int:
        return sum(model.stored for model in self.models)


def data_size(graph: Graph, *labelled: Labelled) -> int:
    """The numbers in a graph's features and edges, and in those labels."""
    features = sum(modality.features.size for modality in graph.modalities.values())
    return features + graph.edges.size + sum(part.labels.size for part in labelled)
