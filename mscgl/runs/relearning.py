"""What a task that is learned again keeps of the model that it replaces, and what it may not lose."""

from collections import Counter
from dataclasses import replace

import numpy as np

from mscgl.base.errors import InputError
from mscgl.base.problems import count, listed, quoted
from mscgl.graphs.data.raw import RawTask
from mscgl.graphs.data.targets.tags import NO_TAG
from mscgl.runs.recorded import Recorded
from mscgl.trainers.metrics import Measurement


def again(raw: RawTask, recorded: Recorded, seed: int) -> tuple[RawTask, dict[str, str]]:
    """The task in its recorded split, and the renamings that still hold.

    Labels that the data tells apart are classes of their own, whatever was merged.
    """
    card, written = recorded.card, raw.split.class_counts
    spellings = Counter(card.renamed.get(label, label) for label in written)
    renamed = {old: new for old, new in card.renamed.items() if spellings[new] == 1}
    task = replace(recorded, card=card.model_copy(update={"renamed": renamed})).split(raw, seed)
    if parted := [old for old in card.renamed.keys() - renamed if old in written]:
        task.notes.append(
            f"classes of their own again, as the data has them: {listed(map(quoted, sorted(parted)))}"
        )
    return task, {
        old: new for old, new in renamed.items() if new in task.split.classes or not task.split.given
    }


def refuse_loss(raw: RawTask, recorded: Recorded, measured: Measurement | None) -> None:
    """A relearn replaces a model. From an old export or a few corrections, it would be with a worse one."""
    card, sizes, losses = recorded.card, raw.split.sizes, []
    kept = {card.renamed.get(label, label) for label in raw.split.class_counts}
    if lost := [name for name in card.classes if name not in {*kept, NO_TAG} and kept]:
        losses.append(f"{count(len(lost), 'class')} ({listed(map(quoted, lost))})")
    before, now, kind = (
        sum(card.sizes) if card.kind.type.single else int(recorded.rows.counted.sum()),
        sizes["train"] + sizes["val"],
        "labelled",
    )
    now += sizes["test"] * (not raw.split.given)
    if not card.sizes and measured:
        before, now, kind = measured.rows, sizes["test"], "test"
    if 2 * now < before:
        losses.append(f"most of its {kind} rows ({before:,} become {now:,})")
    absent = (recorded.rows.intake > 0) & (recorded.rows.former == 0)
    places = recorded.places(recorded.hashed(raw, np.flatnonzero(raw.split.parts)))
    absent[places[places >= 0]] = False
    if absent.any():
        losses.append(f"{count(int(absent.sum()), 'row')} from updates, missing from the data")
    if reverted := len(recorded.outdated(raw)[0]):
        losses.append(f"{count(reverted, 'correction')} from updates, where the data has the old label")
    elif card.fingerprint == raw.fingerprint and (corrected := sum(one.corrected for one in card.intakes)):
        losses += [f"{count(corrected, 'correction')} from updates"] * (not recorded.rows.keys.any())
    if losses:
        raise InputError(
            f"--relearn {raw.name} would drop {' and '.join(losses)}.\n"
            "Relearn from an export that has them, or take in new and corrected rows with "
            "`mscgl update RUN FILE`. To drop all that, add --shrink."
        )
