"""Later rows, spelt as a task knows them: a spreadsheet or a database may have written them another way."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial
from itertools import compress

import numpy as np

from mscgl.base.errors import InputError
from mscgl.base.problems import count, listed, quoted
from mscgl.graphs.data.raw import RawGraph
from mscgl.graphs.data.targets.tags import joined, tags_in
from mscgl.graphs.tables.ids import ROUNDED, ROUNDED_ADVICE
from mscgl.graphs.values.labels import plain_label, refuse_lists
from mscgl.graphs.values.literals import TRUTHS, labels_in, number_key

HasIds = Callable[[Sequence[str]], np.ndarray]
Spelling = Callable[[str], str]
_PADDED = re.compile("0[0-9]+")
_PROBED = 20_000
"""Of more unknown ids than this, so many show which spellings are worth trying on all."""


def _padded(width: int, one: str) -> str:
    digits = one.lstrip("0")
    return digits.zfill(width) if one.isdecimal() and len(digits) <= width else one


def _written_out(one: str) -> str:
    return f"{Decimal(one.replace(',', '.')):f}" if ROUNDED.fullmatch(one) else one


_SPELLINGS: list[Spelling] = [
    *(partial(unicodedata.normalize, form) for form in ("NFC", "NFD")),
    *(partial(_padded, width) for width in range(1, 21)),
    _written_out,
]


def with_known_ids(graph: RawGraph, has: HasIds, learning: bool, notes: list[str]) -> RawGraph:
    """An id that the task lacks becomes the one of equal value that it has. It keeps only their hashes.

    `007` is not `7` in a table whose ids still have their zeros.
    """
    written = list(dict.fromkeys([*graph.ids, *graph.outside.ids]))
    unknown = list(compress(written, ~has(written)))
    probed = unknown[:: 1 + len(unknown) // _PROBED]
    matches = _matches(probed, _SPELLINGS, has)
    if len(probed) < len(unknown):
        matches = _matches(unknown, dict.fromkeys(spell for *_, spell in matches), has)
    found = defaultdict(list)
    for one, known, _ in matches:
        found[one].append(known)
    own, zeros_kept = set(graph.ids), any(map(_PADDED.fullmatch, graph.ids))
    chosen, apart = {}, []
    for one, (known, *others) in found.items():
        if one in own and (others or known in own or (zeros_kept and one.isdecimal() and one[0] != "0")):
            apart.append(f"{quoted(one)} beside {listed(map(quoted, [known, *others]))}")
        elif not others:
            chosen[one] = known
            own |= {known} if one in own else set()
    rounded = [one for one in unknown if one in own and one not in chosen and ROUNDED.fullmatch(one)]
    if learning and rounded:
        raise InputError(f"{graph.folder}: the task has no id {quoted(rounded[0])}; {ROUNDED_ADVICE}")
    if apart:
        notes.append(f"ids that may have lost their leading zeros, and are read as new: {listed(apart)}")
    if changed := [one for one in chosen if one.isascii()]:
        example = f"{quoted(changed[0])} for {quoted(chosen[changed[0]])}"
        notes.append(f"{count(len(changed), 'id')} matched by value, as with lost leading zeros: {example}")
    if not chosen:
        return graph
    outside = replace(graph.outside, ids=[chosen.get(one, one) for one in graph.outside.ids])
    return replace(graph, ids=[chosen.get(one, one) for one in graph.ids], outside=outside)


def with_known_labels(
    graph: RawGraph, classes: Collection[str], learning: bool, notes: list[str]
) -> RawGraph:
    """A label that is no class becomes the one class of equal value, unless the table has that one too."""
    if graph.labels is None or graph.kind.column == "number":
        return graph
    if graph.kind.column == "tags":
        return replace(graph, labels=_with_known_tags(graph.labels, classes))
    written = {label: plain_label(label) for label in dict.fromkeys(graph.labels) if label}
    plain = set(map(plain_label, classes))
    if not (unknown := [label for label in written if written[label] not in plain]):
        return graph
    are_truths = all(name.casefold() in TRUTHS for name in plain)
    by_value, present = defaultdict(list), set(written.values())
    for name in classes:
        by_value[_value(name, are_truths)].append(name)
    chosen = {}
    for label in unknown:
        equal = by_value.get(_value(label, are_truths), [])
        is_code = not are_truths and written[label][-1:].isdecimal()
        if len(equal) == 1 and not (is_code and plain_label(equal[0]) in present):
            chosen[label] = equal[0]
        elif equal and learning:
            notes.append(
                f"{quoted(label)} is new beside {listed(map(quoted, equal))}; relabel merges classes"
            )
    if learning:
        refuse_lists((label for label in unknown if label not in chosen), str(graph.folder))
        pairs = [f"{quoted(label)} as {quoted(name)}" for label, name in chosen.items()]
        notes += [f"labels read as the classes of equal value: {listed(pairs)}"] if pairs else []
    return replace(graph, labels=[chosen.get(label, label) for label in graph.labels])


def _with_known_tags(labels: Sequence[str], tags: Collection[str]) -> list[str]:
    """Commas part a cell in one table and not in the next, so the known tags decide."""
    known = {plain_label(tag): tag for tag in tags}
    parts = {tag: {part.strip() for part in tag.split(",")} for tag in tags if "," in tag}

    def spelt(label: str) -> str:
        own = set(tags_in(label))
        for tag, pieces in parts.items():
            own = (own - pieces) | {tag} if pieces <= own and not pieces <= known.keys() else own
        pieces_of = ([one] if plain_label(one) in known else map(str.strip, one.split(",")) for one in own)
        found = [list(some) for some in pieces_of]
        kept = (some if set(some) <= known.keys() else [one] for one, some in zip(own, found, strict=True))
        return joined(known.get(plain_label(tag), tag) for some in kept for tag in some)

    spellings = {label: spelt(label) for label in set(labels)}
    return [spellings[label] for label in labels]


def _matches(
    ids: Sequence[str], spellings: Iterable[Spelling], has: HasIds
) -> list[tuple[str, str, Spelling]]:
    """An id, a recorded one, and what makes that of it."""
    tried = [(one, other, spell) for spell in spellings for one in ids if (other := spell(one)) != one]
    return list(compress(tried, has([other for _, other, _ in tried]))) if tried else []


def _value(label: str, is_truth: bool) -> object:
    text = plain_label("; ".join(labels_in(label) or [label]))
    word = text.casefold()
    return TRUTHS[word] if word in (TRUTHS if is_truth else ("true", "false")) else number_key(text)
