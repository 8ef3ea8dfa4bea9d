"""From McAuley's Amazon product metadata to a stream, one task a file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mscgl.base.errors import InputError
from mscgl.base.problems import count
from mscgl.graphs.data.links import Links
from mscgl.graphs.data.pictures import is_url
from mscgl.graphs.data.raw import picture_items
from mscgl.graphs.data.splits import SMALLEST_CLASS, split_labels
from mscgl.graphs.encoders.features import Progress, silent
from mscgl.graphs.importers.amazon_catalogue import Catalogue
from mscgl.graphs.importers.downloads import download
from mscgl.graphs.importers.drafts import Draft, Imported
from mscgl.graphs.importers.links import shuffled
from mscgl.graphs.importers.names import folder_name, numbered
from mscgl.graphs.importers.output import check_free, write_tasks
from mscgl.graphs.importers.settings import ImportSettings
from mscgl.graphs.tables import TEXT

RELATIONS = ("also-viewed", "also-bought", "co-review")
MIN_CLASS = 8
"""The fewest products that give a class its 4:2:2."""


@dataclass(frozen=True)
class AmazonImport:
    """One run of `mscgl import amazon`, whose options `mscgl.importing.import_amazon` describes."""

    files: Sequence[Path]
    settings: ImportSettings
    relations: Sequence[str]
    reviews: Sequence[Path]
    level: int | None
    min_class: int
    classes: int | None
    max_products: int | None
    describe: bool
    download: bool
    progress: Progress = silent

    def run(self, out: Path, overwrite: bool) -> Imported:
        if unknown := [relation for relation in self.relations if relation not in RELATIONS]:
            raise InputError(f"--edges {unknown[0]}: choose one of {', '.join(RELATIONS)}")
        if len(self.reviews) != (len(self.files) if "co-review" in self.relations else 0):
            raise InputError("co-review edges, and only they, need one --reviews file for each metadata file")
        for option, value, least in (
            ("level", self.level, 1),
            ("min-class", self.min_class, SMALLEST_CLASS),
            ("classes", self.classes, 2),
            ("max-products", self.max_products, 2 * SMALLEST_CLASS),
        ):
            if value is not None and value < least:
                raise InputError(f"--{option} {value}: must be {least} or more")
        stems = [re.sub(r"(?i)^([0-9]{4}_)?meta_|(\.jsonl?)?(\.gz)?$", "", path.name) for path in self.files]
        names = numbered(out, [folder_name(stem) for stem in stems])
        check_free(out, names, overwrite)
        drafts = (self._draft(at, name) for at, name in enumerate(names))
        return Imported(out, write_tasks(out, drafts, overwrite))

    def _draft(self, at: int, name: str) -> Draft:
        notes: list[str] = []
        path = self.files[at]
        catalogue = Catalogue(path, self.relations, self.describe, notes, self.progress)
        labels = catalogue.labels(self.level, self.min_class, self.classes)
        pairs = {
            kind: catalogue.co_reviewed(self.reviews[at]) if kind == "co-review" else catalogue.related(kind)
            for kind in self.relations
        }
        links = Links.joined([Links.of(some, kind) for kind, some in pairs.items()])
        if not len(links):
            hint = "" if self.reviews else "; the 2023 files list none, so link those with --reviews FILE"
            notes.append(f"no {' or '.join(pairs)} edges{hint}")
        columns = {"id": list(catalogue.rows), "text": catalogue.texts, "label": labels}
        nodes = pd.DataFrame(columns | {"image": catalogue.pictures}, dtype=TEXT)
        if self.max_products and len(nodes) > self.max_products:
            kept = _best_linked(nodes, links.edges, self.max_products)
            notes.append(
                f"kept the {len(kept):,} best linked of {len(nodes):,} products, labelled ones first"
            )
            nodes, links = nodes.iloc[kept], links.among(kept, len(nodes))
        split_labels(nodes["id"].tolist(), nodes["label"], None, 0, str(path), notes)

        urls, pictures = [url if is_url(url) else "" for url in nodes.pop("image")], None
        if self.download:
            cache = self.settings.encoders.cache_folder
            pictures, _ = picture_items(
                download(urls, cache, self.settings.downloads, notes, self.progress), cache
            )
            notes += [pictures.gaps] if pictures.missing.any() else []
        elif any(urls):
            notes.append(f"{count(sum(map(bool, urls)), 'picture')} not fetched; --download fetches them")
        if not (nodes["text"] != "").any() and not (pictures and any(pictures.keys)):
            raise InputError(f"{path}: no product has a title, a description or a fetched picture")
        return Draft(name, nodes, links, notes, pictures)


def _best_linked(nodes: pd.DataFrame, edges: np.ndarray, most: int) -> np.ndarray:
    """A random sample would lose nearly all edges, so keep the products with most links to labelled ones."""
    labelled = (nodes["label"] != "").to_numpy(bool)
    degree = np.bincount(edges[:, labelled[edges].all(axis=0)].ravel(), minlength=len(nodes))
    order = shuffled(nodes["id"].tolist())
    return np.sort(order[np.argsort(-(degree + labelled)[order], kind="stable")[:most]])
