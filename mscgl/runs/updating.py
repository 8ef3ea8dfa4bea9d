"""Take labelled rows into one learned task, without its old rows."""

import secrets
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from mscgl.base.errors import InputError
from mscgl.base.hashing import hashed, mixed
from mscgl.base.problems import count, quoted
from mscgl.graphs.data.context import GraphContext
from mscgl.graphs.data.duplicates import CONTENT, STEM
from mscgl.graphs.data.raw import RawGraph, picked
from mscgl.graphs.data.splits import NONE, TEST
from mscgl.graphs.data.task import NO_LABELS, Graph, Labelled, UpdateBatch
from mscgl.graphs.encoders.features import encode_names
from mscgl.runs import audits, sampling
from mscgl.runs.matching import Matched
from mscgl.runs.recorded import Recorded
from mscgl.runs.relinking import in_graph, relearned, structure_notes, unchanged, with_links
from mscgl.runs.snapshot import Encoding, Snapshot
from mscgl.trainers.inference.intake import as_outputs, partial_fit, skew_after, steadied
from mscgl.trainers.metrics import Measurement
from mscgl.trainers.store.card import Intake
from mscgl.trainers.store.rows import Rows, link_keys
from mscgl.trainers.store.weights import Trained

_MOST_REMINDERS = 4000
_TAUGHT_TWINS = 16
"""One near-duplicate in so many is taught all the same, so that the words for sizes are known."""
_FEWEST_TELLING, _LEAST_FIT = 3, (0.05, 0.18)
"""So many rows under a class's old name, which fit it no better than chance, are another class."""


@dataclass(frozen=True)
class Updated:
    """What an update did to one task."""

    task: str
    added: int = 0
    corrected: int = 0
    unchanged: int = 0
    new_classes: list[str] = field(default_factory=list)
    accuracy: float | None = None
    """In percent, on the new rows of old classes, before they were taken in. Near-duplicates are left out."""
    sampled: int = 0
    """The rows that were a fair sample. Without any, `accuracy` may say little of other rows."""
    notes: list[str] = field(default_factory=list)
    relinked: int = 0
    """Those of the unchanged rows that have new links."""


@dataclass(frozen=True)
class Options:
    """What holds for every task of one update."""

    encoding: Encoding
    audited: audits.Returned
    sample: bool
    force: bool


def update_task(
    snapshot: Snapshot, name: str, raw: RawGraph, nodes: np.ndarray, options: Options
) -> tuple[Updated, Trained | None, Measurement | None]:
    """Gives the task's changed parts unless it has all those rows already, and any new figures."""
    recorded, predictor, notes = snapshot.recorded(name), snapshot.predictor(name), list[str]()
    if not recorded.rows.contents:
        raise InputError(f"{name} keeps no record of its rows, and no sums; `learn --relearn` adds them")
    if not any(member.grows() for member in predictor.members.values()):
        raise InputError(f"{name} has no member that can take in rows; learn it again with --relearn")
    context = snapshot.context(name, raw, options.encoding, notes, labelled=False)
    recorded = _with_reused_names(snapshot, recorded, context, raw, nodes, notes)
    card, merge = recorded.card, snapshot.reader.settings(name).merge_similar_labels
    matched = Matched.of(recorded, raw, nodes, merge, notes)
    matched = replace(
        matched, rows=replace(matched.rows, links=link_keys(context.graph, nodes, recorded.salt))
    )
    fresh = _fresh(matched, recorded, options.force, notes)
    steady = unchanged(matched, fresh, recorded)
    relinked = steady.rows.relinked(steady.before) & recorded.rows.links.any()
    recorded = with_links(recorded, steady.some(relinked, len(card.classes)))
    if not len(fresh.nodes):
        done = Updated(name, unchanged=len(nodes), relinked=int(relinked.sum()), notes=notes)
        return done, relearned(predictor, recorded, context, steady, notes) if relinked.any() else None, None

    rows = as_outputs(predictor, context, fresh.labelled)
    learned = recorded.rows.some(recorded.rows.labels >= 0)
    novel = ~fresh.had & ~learned.shares_key(fresh.rows)
    drawn = np.isin(audits.tickets(fresh.rows), options.audited.tickets) | options.sample
    single, sample = predictor.target.single, None
    if single:
        audit = None if options.sample else options.audited
        sample = sampling.fair(predictor, context, rows.of(novel & drawn), audit, notes)
    elif drawn.any():
        notes.append("a sample moves no figure of tags or numbers; `mscgl evaluate` measures rows beforehand")
    if kept := int(fresh.agrees(recorded).sum()):
        notes.append(f"of the corrected rows, those that keep their label and have other inputs: {kept:,}")
    number = len(card.intakes) + 1
    blend = sample.blend(predictor, context, number) if sample else predictor.blend

    outputs = (*card.outputs, *range(len(card.classes), len(fresh.classes)))
    names, text = tuple(fresh.classes[place] for place in outputs), card.sources.get("text")
    moved = fresh.before.counted & fresh.same(fresh.rows.modalities)
    stays, said = moved & fresh.agrees(recorded), predictor(context, fresh.nodes)
    twins = _twins(recorded, fresh, moved, said.predicted) & (
        hashed(picked(raw.ids, fresh.nodes)) % _TAUGHT_TWINS > 0
    )
    graph, reminders, outdated = _with_known(
        snapshot, name, context.graph.unlinked().of(fresh.nodes), fresh, options
    )
    own = Labelled(
        np.arange(len(rows.nodes)),
        rows.labels,
        np.searchsorted(nodes, rows.groups) + len(graph.ids),
        rows.values,
    )
    undone = moved & ~stays & (rows.values is None)  # a row's earlier tags are not kept
    batch = UpdateBatch(
        graph,
        added=own.of(~stays & ~twins),
        removed=Labelled(own.nodes, fresh.before.labels.astype(np.int64)).of(undone) + outdated,
        reminders=reminders,
        classes=names,
        names=encode_names(names, text, snapshot.settings.encoders)
        if text and text.encoder and card.kind.column != "number"
        else None,
        sample=own.of(np.isin(rows.nodes, sample.rows.nodes) & ~twins)
        if sample and sample.whole
        else NO_LABELS,
    )
    corrected = Labelled(rows.nodes, fresh.before.labels.astype(np.int64)).of(undone)
    linked = in_graph(context, card.outputs, names, rows, corrected, steady)
    members, sizes = partial_fit(
        predictor, batch, linked.among(~np.isin(np.arange(len(context.graph.ids)), rows.nodes[twins]))
    )
    notes += structure_notes(card, linked)
    if len(outputs) > len(card.outputs) and not (
        predictor.blend.spare or members.keys() == predictor.members.keys()
    ):
        raise InputError(
            f"{name} has a member that cannot take in a new class; learn it again with --relearn"
        )

    judged, sampled = novel & (fresh.labels < len(card.classes)) & single, drawn & bool(sample)
    if (others := judged & ~twins & ~sampled).any() and not options.force:
        blend = replace(blend, skew=skew_after(predictor, said.of(others), rows.labels[others]))
    hits = (said.predicted == fresh.labels)[judged & sampled if sample else judged]
    intake = Intake(
        added=(~fresh.had).sum(),
        corrected=fresh.had.sum(),
        judged=len(hits),
        right=hits.sum(),
        sample=secrets.token_hex(8) if sample and sample.whole else None,
    )
    tested = recorded.rows.some((recorded.rows.parts == TEST) & (recorded.rows.labels < 0))
    card = card.model_copy(
        update={
            "classes": fresh.classes,
            "outputs": outputs,
            "sizes": sizes,
            "variants": fresh.variants,
            "intakes": (*card.intakes, intake),
            "test_spent": card.test_spent or bool(tested.shares_key(fresh.rows).any()),
        }
    )
    labels = np.where(stays, fresh.before.labels, rows.labels).astype(np.int32)
    taken = replace(fresh.rows, labels=labels, counted=~twins, intake=np.full(len(labels), number, np.int32))
    done = Updated(
        name,
        intake.added,
        intake.corrected,
        len(nodes) - len(fresh.nodes),
        list(fresh.classes[len(recorded.card.classes) :]),
        100 * intake.right / intake.judged if intake.judged else None,
        len(sample.rows.nodes) if sample else 0,
        notes + (sampling.advice(card) if intake.sample else []),
        int(relinked.sum()),
    )
    blend = steadied(predictor, card, blend.with_outputs(len(outputs)), batch, own.of(judged & ~twins))
    trained = Trained(card, members, blend.arrays(), _record(recorded, fresh, taken))
    return done, trained, sampling.figures(card, blend.record) if intake.sample else None


def _with_reused_names(
    snapshot: Snapshot,
    recorded: Recorded,
    context: GraphContext,
    raw: RawGraph,
    nodes: np.ndarray,
    notes: list[str],
) -> Recorded:
    """A class's old name stands for it, until rows show that the name now means something else."""
    card, labels = recorded.card, np.array(picked(raw.labels, nodes), object)
    renamed, written = dict(card.renamed), set(labels)
    for old in sorted(written & renamed.keys()) if card.kind.type.single else ():
        rows, now = nodes[labels == old], card.positions[old]
        recorded_so = (
            recorded.classes(recorded.at(recorded.places(recorded.hashed(raw, rows)))) == now
        ).any()
        beside_it = renamed[old] in written and card.outputs.count(now) == 1
        chances = snapshot.predictor(card.name)(context, rows[:_MOST_REMINDERS], whole=True).probabilities
        assert chances is not None
        unlike = len(rows) >= _FEWEST_TELLING and chances[:, now].mean() < np.clip(
            1.5 / len(card.classes), *_LEAST_FIT
        )
        if not recorded_so and (beside_it or unlike):
            notes.append(f"{quoted(old)} is a new class, and no longer stands for {quoted(renamed.pop(old))}")
        else:
            notes.append(
                f"{quoted(old)} is read as {quoted(renamed[old])}, its new name: {count(len(rows), 'row')}"
            )
    return replace(recorded, card=card.model_copy(update={"renamed": renamed}))


def _fresh(matched: Matched, recorded: Recorded, force: bool, notes: list[str]) -> Matched:
    """The rows that are no test rows and say something new in the inputs that they have."""
    rows, now = matched.rows, recorded.classes(matched.before)
    tested, blank = matched.had & (now < 0), rows.content() == 0
    given = {name for name, keys in rows.contents.items() if keys.any()}
    repeated = (matched.same(given) & matched.agrees(recorded)) | (matched.before.former != 0)
    repeated |= matched.agrees(recorded) & recorded.was_written(rows)
    reverted = recorded.were(rows.ids, matched.labels) & (now != matched.labels) & ~tested & ~blank
    reverted &= not force and reverted.sum() <= (now == matched.labels).sum()  # by themselves, they are meant
    for left, why in (
        (tested, "test rows, which are kept for measuring and never learned"),
        (
            blank & ~tested & (now != matched.labels),
            "rows with no text, picture or other input, so nothing to learn from",
        ),
        (
            reverted,
            "rows with a label that has since been corrected, as in an old export; --force takes it back",
        ),
    ):
        notes += [f"{why}: {int(left.sum()):,}"] * bool(left.any())
    return matched.some(~(tested | repeated | blank | reverted), len(recorded.card.classes))


def _twins(recorded: Recorded, fresh: Matched, moved: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """The rows whose near-duplicate is learned under the same label. They would only make it too sure.

    One that is answered otherwise than its twin differs in something that matters.
    """

    def keys(rows: Rows, classes: np.ndarray) -> np.ndarray:
        stems = np.where(rows.keys[:, STEM] != 0, rows.keys[:, STEM], rows.keys[:, CONTENT])
        return (stems + mixed(classes.astype(np.uint64))) * (stems != 0)

    staying = recorded.rows.some(
        recorded.rows.counted & ~np.isin(np.arange(len(recorded.rows.ids)), fresh.places[moved])
    )
    own = keys(fresh.rows, fresh.labels) * (fresh.values is None)
    learned = np.append(keys(staying, recorded.classes(staying)), own[moved])
    repeated = pd.Index(mixed(own) + predicted.astype(np.uint64)).duplicated()
    return ((np.isin(own, learned) & (predicted == fresh.labels)) | repeated) & (own != 0) & ~moved


def _record(recorded: Recorded, fresh: Matched, taken: Rows) -> Rows:
    """A row's earlier form stays, as the weights were trained on it, and an old export may have it."""
    old, before, stays = recorded.rows, fresh.before, fresh.agrees(recorded)
    same = fresh.same(taken.modalities)
    earlier = replace(
        before, ids=0 * before.ids, former=np.maximum(before.ids, 1), counted=before.counted & ~same
    )
    taken = replace(
        taken,
        parts=np.where(fresh.had, before.parts, NONE).astype(np.int8),
        intake=np.where(stays, before.intake, taken.intake),
    )
    return (
        old.some(~np.isin(np.arange(len(old.ids)), fresh.places))
        + earlier.some(fresh.had & ~(same & stays))
        + taken
    )


def _with_known(
    snapshot: Snapshot, name: str, graph: Graph, fresh: Matched, options: Options
) -> tuple[Graph, Labelled, Labelled]:
    """The graph followed by old rows: reminders, and the earlier forms of rows whose content has changed."""
    known, recorded = snapshot.known(name), snapshot.recorded(name)
    if not known or fresh.values is not None:
        return graph, NO_LABELS, NO_LABELS
    changed = fresh.places[fresh.had & ~fresh.same(fresh.rows.modalities)]
    nodes = np.flatnonzero(known.task.split.parts)
    rows = recorded.hashed(known.task, nodes)
    found = recorded.at(places := recorded.places(rows))
    learned = found.counted & (found.content(rows.modalities) == rows.content(rows.modalities))
    outdated = np.flatnonzero(learned & np.isin(places, changed))
    others = np.random.default_rng(0).permutation(np.flatnonzero(learned & ~np.isin(places, fresh.places)))
    chosen = np.concatenate([outdated, np.sort(others[:_MOST_REMINDERS])])
    old = Labelled(len(graph.ids) + np.arange(len(chosen)), found.labels[chosen].astype(np.int64))
    graph = graph.followed_by(snapshot.encode(name, known.rows(nodes[chosen]), options.encoding))
    is_outdated = np.arange(len(chosen)) < len(outdated)
    return graph, old.of(~is_outdated), old.of(is_outdated)
