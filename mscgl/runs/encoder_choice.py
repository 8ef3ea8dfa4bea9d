"""Choose a task's encoders on a sample of its own labelled rows."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from mscgl.base.devices import usable_device
from mscgl.base.errors import MscglError
from mscgl.graphs.data.raw import Items, RawTask
from mscgl.graphs.data.task import FIELD_BREAK, Labelled, Source
from mscgl.graphs.encoders.features import Mapper, encode_items, source_for
from mscgl.graphs.encoders.settings import NO_ENCODER, EncoderSettings
from mscgl.models.linear import ridge
from mscgl.models.linear.scaling import Scaling, normalize
from mscgl.trainers.constants import ENCODER_GAIN
from mscgl.trainers.store.card import TaskCard

RIVALS: dict[str, list[tuple[str, float]]] = {
    "text": [
        ("sentence-transformers/all-MiniLM-L6-v2", 0.06),
        ("sentence-transformers/all-mpnet-base-v2", 0.8),
    ],
    "image": [("facebook/dinov2-small", 100), ("timm/vit_base_patch16_224.augreg2_in21k_ft_in1k", 170)],
}
"""Beside the default, a small and a large one, with the CPU milliseconds for a letter or a picture."""
_ROWS, _ROWS_A_CLASS, _FEWEST_ROWS = {"text": 600, "image": 250}, 8, 40
_GAMMAS, _PENALTIES = (0.3, 1.0, 2.0), (0.03, 0.1, 0.3, 1.0)


@dataclass
class EncoderChoice:
    """One for a command. It chooses on the first task that has texts or pictures, and keeps to that."""

    typed: Collection[str]
    """The keys of the settings that the command itself gave."""
    effort: float
    """The CPU seconds that a rival may take over a task."""
    mapper: Mapper
    say: Callable[[str], None]
    earlier: Sequence[TaskCard] = ()
    _chosen: dict[tuple[str, Source, bool], Source] = field(default_factory=dict)

    def sources(self, raw: RawTask, settings: EncoderSettings) -> dict[str, Source]:
        found = {}
        for kind, items in raw.to_encode.items():
            given = source_for(kind, settings)
            fields = kind == "text" and any(FIELD_BREAK in text for text in items.values)
            if (key := (kind, given, fields)) not in self._chosen:
                self._chosen[key] = self._best(raw, items, given, fields, settings)
            found[kind] = self._chosen[key]
        return found

    def _best(
        self, raw: RawTask, items: Items, given: Source, fields: bool, settings: EncoderSettings
    ) -> Source:
        """A run keeps its encoder unless another clearly pays, since tasks are compared in shared spaces."""
        rivals = [given, *self._rivals(raw, items, settings)]
        held = [
            one.model_copy(update={"first_field": False})
            for card in self.earlier
            if (one := card.sources.get(items.kind))
        ]
        held = [one for one in held if one in rivals][-1:]
        rivals = list(dict.fromkeys([*held, *rivals]))
        if given.encoder == NO_ENCODER or not (len(rivals) > 1 or fields):
            return given
        rows = _sample(raw, items)
        if len(rows.nodes) < _FEWEST_ROWS:
            return rivals[0]
        nodes = rows.nodes.tolist()
        some = Items(items.kind, [items.values[at] for at in nodes], [items.keys[at] for at in nodes])

        def loss(source: Source) -> float:
            modality = encode_items(some, source, settings, self.mapper)
            x = normalize(Scaling.fit(modality).read(modality, slice(None)))
            near = x @ x.T - 1
            kernels = ((np.exp(gamma * near), penalty) for gamma in _GAMMAS for penalty in _PENALTIES)
            return min(ridge.held_out_loss(kernel, rows, penalty) for kernel, penalty in kernels)

        if fields and loss(rivals[0].model_copy(update={"first_field": True})) < (1 + ENCODER_GAIN) * loss(
            rivals[0]
        ):
            rivals = [one.model_copy(update={"first_field": True}) for one in rivals]
            self.say(
                f"{raw.name}: the encoder reads the first text field alone, as the others add nothing to it"
            )
        if len(rivals) == 1:
            return rivals[0]
        losses = [
            loss(one) * (1 + ENCODER_GAIN * (1 + bool(held)) * bool(at)) for at, one in enumerate(rivals)
        ]
        best, names = rivals[int(np.argmin(losses))], ", ".join(str(one.encoder) for one in rivals)
        self.say(f"{raw.name}: on {len(rows.nodes)} rows, {best.encoder} is chosen among {names}")
        return best

    def _rivals(self, raw: RawTask, items: Items, settings: EncoderSettings) -> Iterator[Source]:
        """None for an encoder that the user named. Beside a text, pictures seldom repay a larger one."""
        kind, large = items.kind, settings.choose == "large"
        named = f"encoders.{kind}" in self.typed or getattr(settings, kind) != getattr(
            EncoderSettings(), kind
        )
        if named or settings.choose == "none":
            return
        gpu = usable_device(settings.gpu) != "cpu"
        work = (
            len(items.keys)
            if kind == "image"
            else sum(min(len(text), 4 * settings.max_tokens) for text in items.values)
        )
        count = 2 if large or gpu else int(kind == "text" or "text" not in raw.to_encode)
        for name, cost in RIVALS[kind][:count]:
            if gpu or work * cost <= 1000 * self.effort:
                try:
                    yield source_for(kind, settings.model_copy(update={kind: name}))
                except MscglError:
                    self.say(f"{raw.name}: {name} cannot be fetched, so it is not tried")


def _sample(raw: RawTask, items: Items) -> Labelled:
    """Training and validation rows, of few enough classes that each has several."""
    rows, most, random = raw.split.train + raw.split.val, _ROWS[items.kind], np.random.default_rng(0)
    rows, target = rows.of(~items.missing[rows.nodes]), raw.kind.of(raw.split.classes)
    if target.single:
        rows = rows.of(
            np.isin(rows.labels, random.permutation(np.unique(rows.labels))[: most // _ROWS_A_CLASS])
        )
    rows = rows.of(np.sort(random.permutation(len(rows.nodes))[:most]))
    return ridge.tuning_rows(rows, target) if len(rows.nodes) else rows
