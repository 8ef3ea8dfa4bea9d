"""`encoder-finetune`: every weight of the text encoder, and a head, trained anew for each task."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mscgl.graphs.data.task import Graph, Labelled, TrainingTask
from mscgl.graphs.encoders.files import encoder_folder
from mscgl.graphs.encoders.pretrained import Pretrained
from mscgl.trainers.baselines.baseline import Baseline, Setup
from mscgl.trainers.baselines.finetune import train
from mscgl.trainers.baselines.separate import Separate
from mscgl.trainers.baselines.tfidf import Wording
from mscgl.trainers.gnn.batches import Batch
from mscgl.trainers.gnn.loop import Learner, outputs

_SHARPNESS = 20.0
"""From a cosine to a logit."""


@dataclass(frozen=True)
class _Texts:
    """Batches of tokens, in a new order each epoch if `shuffled`."""

    rows: list[list[int]]
    labels: np.ndarray
    padding: int
    setup: Setup
    shuffled: bool

    def __iter__(self) -> Iterator[Batch]:
        order = torch.randperm(len(self.rows)) if self.shuffled else torch.arange(len(self.rows))
        for chosen in order.split(self.setup.baselines.encoder.batch):
            rows = [torch.tensor(self.rows[at] or [self.padding]) for at in chosen]
            features = {
                "input_ids": nn.utils.rnn.pad_sequence(rows, True, self.padding),
                "attention_mask": nn.utils.rnn.pad_sequence(list(map(torch.ones_like, rows)), True),
            }
            device, labels = self.setup.device, torch.tensor(self.labels)[chosen]
            yield Batch({key: one.to(device) for key, one in features.items()}, (), chosen, labels.to(device))


class TunedEncoder(Learner):
    """The logits are cosines between the mean of a text's tokens and a vector for each class.

    Those start as the classes' means, as a random head would first undo what the encoder knows (Kumar et al.,
    2022). The text has the category columns appended, as for `tfidf`.
    """

    def __init__(self, setup: Setup, task: TrainingTask) -> None:
        super().__init__()
        source, own = task.graph.modalities["text"].source, setup.baselines.encoder
        self._setup, self._wording, self._prompt = setup, Wording(task.graph), source.prompt
        limit = source.max_tokens or 512
        self._reader = Pretrained(encoder_folder(source), limit, setup.device.type, torch.float32, False)
        self.encoder = self._reader.tower.model
        with torch.no_grad():
            vectors = torch.cat(list(map(self._embed, self._batches(task.graph, task.train))))
        self.centre = nn.Parameter(vectors.mean(dim=0))
        labels = torch.tensor(task.train.labels, device=setup.device)
        sums = vectors.new_zeros(len(task.classes), vectors.shape[1]).index_add(
            0, labels, vectors - self.centre
        )
        self.classes = nn.Parameter(functional.normalize(sums.detach()))
        steps = {"epochs": own.epochs, "learning_rate": own.learning_rate, "averaging": 0, "check_every": 1}
        both = self._batches(task.graph, task.train + task.val, shuffled=True)
        self.before_refit = train(
            self,
            self._batches(task.graph, task.train, shuffled=True),
            self._batches(task.graph, task.val),
            both if setup.training.refit else None,
            setup.training.model_copy(update=steps),
        )

    def forward(self, batch: Batch) -> Tensor:
        directions = functional.normalize(self._embed(batch) - self.centre)
        return _SHARPNESS * directions @ functional.normalize(self.classes).T

    def scores(self, graph: Graph, nodes: np.ndarray) -> np.ndarray:
        return outputs(self, self._batches(graph, Labelled(nodes, 0 * nodes)))[0].log_softmax(dim=1).numpy()

    @property
    def stored(self) -> int:
        return sum(weight.numel() for weight in self.parameters())

    def _embed(self, batch: Batch) -> Tensor:
        mask = batch.features["attention_mask"]
        assert isinstance(mask, Tensor)
        states = self.encoder(**batch.features).last_hidden_state
        return (states * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)

    def _batches(self, graph: Graph, rows: Labelled, shuffled: bool = False) -> _Texts:
        tokens = self._reader.tokenize([self._prompt + text for text in self._wording(graph, rows.nodes)])
        return _Texts(tokens, rows.labels, self._reader.tokenizer.pad_token_id or 0, self._setup, shuffled)


def encoder_finetune(setup: Setup) -> Baseline:
    return Separate(partial(TunedEncoder, setup))
