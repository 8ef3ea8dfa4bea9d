"""One Amazon metadata file in memory: only what a task needs, with links as numbers."""

from array import array
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mscgl.base.errors import InputError
from mscgl.base.problems import count, listed
from mscgl.graphs.data.links import undirected
from mscgl.graphs.encoders.features import Progress
from mscgl.graphs.importers.amazon_records import product_id, read_records, reviewer, to_product
from mscgl.graphs.importers.links import link_groups

_CO_REVIEW_NEIGHBOURS = 10
_LOPSIDED = 0.95


class Catalogue:
    """The products of a file, in its order. A repeated id adds its links, and fills the first one's gaps."""

    def __init__(
        self, path: Path, relations: Sequence[str], describe: bool, notes: list[str], progress: Progress
    ) -> None:
        self.path, self.notes, self.progress = path, notes, progress
        self.rows: dict[str, int] = {}
        self.texts: list[str] = []
        self.pictures: list[str] = []
        self.paths: list[tuple[tuple[str, ...], ...]] = []
        self._mentioned: dict[str, int] = {}
        self._links = {relation: array("i") for relation in relations}
        titled = bytearray()
        interned: dict[tuple, tuple] = {}
        nameless, repeats = [], 0
        for number, record in read_records(path, notes, progress):
            if reviewer(record):
                raise InputError(f"{path}, line {number}: is a review; give reviews with --reviews")
            product = to_product(record, describe)
            if not product.id:
                nameless.append(number)
                continue
            row = self.rows.setdefault(product.id, len(self.rows))
            if row < len(self.texts):
                repeats += 1
            else:
                self.texts.append("")
                self.pictures.append("")
                self.paths.append(())
                titled.append(False)
            if not self.texts[row] or (product.title and not titled[row]):
                self.texts[row] = ". ".join(filter(None, (product.title, product.about)))
                titled[row] = bool(product.title)
            self.pictures[row] = self.pictures[row] or product.picture
            self.paths[row] = self.paths[row] or interned.setdefault(paths := tuple(product.paths), paths)
            for kind, others in (("also-viewed", product.also_viewed), ("also-bought", product.also_bought)):
                for other in others if kind in relations else ():
                    self._links[kind].extend((row, self._mentioned.setdefault(other, len(self._mentioned))))
        if not self.rows:
            raise InputError(
                f"{path}: no line has an `asin` or `parent_asin`; is this Amazon product metadata?"
            )
        if nameless:
            notes.append(f"left out {count(len(nameless), 'line')} with no id: {listed(map(str, nameless))}")
        if repeats:
            notes.append(f"merged {count(repeats, 'line')} with a duplicate id into the first")
        if untitled := titled.count(False):
            bare = self.texts.count("")
            notes.append(
                f"{count(untitled, 'product')} with no title, or only HTML for one: brand and description "
                f"stand in for {untitled - bare:,}, and {bare:,} have no text"
            )

    def related(self, relation: str) -> np.ndarray:
        """The edges that the metadata lists."""
        links = np.frombuffer(self._links[relation], np.intc).reshape(-1, 2)
        row_of = np.array([self.rows.get(other, -1) for other in self._mentioned], np.intc)
        pairs = np.stack([links[:, 0], row_of[links[:, 1]]])
        if absent := int((pairs[1] < 0).sum()):
            self.notes.append(f"left out {count(absent, 'link')} to products that are not in the file")
        return undirected(pairs[:, pairs[1] >= 0])

    def co_reviewed(self, path: Path) -> np.ndarray:
        """Edges between products that one person reviewed, without a clique for a prolific reviewer."""
        people: dict[str, int] = {}
        reviews, absent = array("i"), 0
        for _, record in read_records(path, self.notes, self.progress):
            if (row := self.rows.get(product_id(record))) is not None and (person := reviewer(record)):
                reviews.extend((row, people.setdefault(person, len(people))))
            else:
                absent += 1
        if not reviews:
            raise InputError(f"{path}: no line is a review of a product in {self.path.name}")
        if absent:
            self.notes.append(f"left out {count(absent, 'review')} with no reviewer or of absent products")
        members, groups = np.frombuffer(reviews, np.intc).reshape(-1, 2).T
        return link_groups(list(self.rows), members, groups, _CO_REVIEW_NEIGHBOURS)

    def labels(self, level: int | None, smallest: int, most: int | None) -> list[str]:
        """Each product's category at `level`, where 1 is the department; "" if that is not a class."""
        roots = Counter(root for paths in self.paths for root in dict.fromkeys(path[0] for path in paths))
        if not roots:
            raise InputError(f"{self.path}: no product has a category, so there is nothing to predict")
        department = roots.most_common(1)[0][0]
        chosen = [
            next((p for p in paths if p[0] == department), paths[0]) if paths else () for paths in self.paths
        ]
        level = level or self._shallowest(chosen, smallest)
        labels = _at_level(chosen, level)
        sizes = _sizes(labels)
        large = [name for name, size in sizes.items() if size >= smallest]
        if len(large) < 2:
            raise InputError(
                f"{self.path}: category level {level} lacks two classes of {smallest} or more products; "
                "try another --level or a lower --min-class"
            )
        classes = set(large[:most])
        self.notes.append(f"labels are the categories at level {level}")
        if shallow := labels.count(""):
            self.notes.append(f"{count(shallow, 'product')} with no category at that level, kept unlabelled")
        for why, names in (
            (f"too small to split (under {smallest})", [name for name in sizes if sizes[name] < smallest]),
            (f"not among the {most} largest", large[len(classes) :]),
        ):
            if names:
                named = listed(f"{name} ({sizes[name]})" for name in names)
                self.notes.append(f"classes {why}, whose products are kept unlabelled: {named}")
        return [label if label in classes else "" for label in labels]

    def _shallowest(self, paths: Sequence[tuple[str, ...]], smallest: int) -> int:
        """The first level with two classes. A few strays from other departments do not make level 1 that."""
        levels = []
        for level in range(1, min(max(map(len, paths)), 10) + 1):
            large = [size for size in _sizes(_at_level(paths, level)).values() if size >= smallest]
            if len(large) >= 2:
                if level > 1 or large[0] < _LOPSIDED * sum(large):
                    return level
                levels.append(level)
        if not levels:
            raise InputError(
                f"{self.path}: no category level has two classes of {smallest} or more products; "
                "try a lower --min-class"
            )
        return levels[0]


def _at_level(paths: Sequence[tuple[str, ...]], level: int) -> list[str]:
    """Names that differ only in letter case take their commonest spelling."""
    names = [path[level - 1] if len(path) >= level else "" for path in paths]
    spelling = {name.casefold(): name for name in reversed(_sizes(names))}
    return [spelling.get(name.casefold(), "") for name in names]


def _sizes(labels: Sequence[str]) -> dict[str, int]:
    return dict(Counter(filter(None, labels)).most_common())
