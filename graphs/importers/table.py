"""From a shop's export to a stream."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from mscgl.base.errors import InputError
from mscgl.base.problems import Problems, count, quoted
from mscgl.graphs.edges import ENDS, find_ids, read_edge_table, undirected
from mscgl.graphs.encoders.features import Progress, encode_items, silent, source_for
from mscgl.graphs.folders.nodes import read_parts, report_pictures
from mscgl.graphs.importers.downloads import download
from mscgl.graphs.importers.exports import complete, read_export
from mscgl.graphs.importers.links import link_groups, link_nearest
from mscgl.graphs.importers.output import Draft, Imported, check_free, write_tasks
from mscgl.graphs.importers.recipe import Recipe
from mscgl.graphs.importers.settings import ImportSettings
from mscgl.graphs.labels import tidy_labels
from mscgl.graphs.pictures import is_url, locate
from mscgl.graphs.raw import Items, picture_items, text_items
from mscgl.graphs.splits import split_labels


@dataclass(frozen=True)
class TableImport:
    """One run of `mscgl import table`."""

    files: Sequence[Path]
    recipe: Recipe
    settings: ImportSettings
    edges: Path | None = None
    pictures: Path | None = None
    """The folder that picture paths start from, if not the table's own."""
    progress: Progress = silent

    @property
    def learning(self) -> bool:
        """False when an earlier import's recipe is followed, for rows that need no labels."""
        return not self.recipe.tasks

    def run(self, out: Path, overwrite: bool) -> Imported:
        if self.recipe.edge_file and not self.edges:
            raise InputError("the recipe takes its edges from a file; give this export's with --edges")
        recipe = complete(self.recipe, self.files[0]) if self.learning else self.recipe
        notes: list[str] = []
        tasks = read_export(self.files, recipe, self.learning, notes)
        drafts = self._usable(tasks, notes)
        check_free(out, [draft.name for draft in drafts], overwrite)
        earlier = recipe.tasks_beside(out, overwrite)
        if self.edges:
            drafts = self._with_listed_edges(drafts, self.edges, notes)
        problems = Problems()
        drafts = [self._with_pictures(draft, problems) for draft in drafts]
        problems.raise_if_any()

        contents = [_contents(draft) for draft in drafts]
        if self.learning:
            drafts, contents = _with_features(drafts, contents, notes)
            kinds = sorted({kind for content in contents for kind in content}) if recipe.nearest else []
            sources = {kind: source_for(kind, self.settings.encoders) for kind in kinds}
            recipe = recipe.changed(sources=sources, tasks=sorted({*earlier, *(one.name for one in drafts)}))
        linked = (
            self._linked(draft, content, recipe) for draft, content in zip(drafts, contents, strict=True)
        )
        written = write_tasks(out, linked)
        recipe.save(out)
        return Imported(out, written, notes)

    def _usable(self, tasks: dict[str, pd.DataFrame], notes: list[str]) -> list[Draft]:
        """The tasks that can be learned; or, under an earlier recipe, all of them."""
        drafts = []
        for name, nodes in tasks.items():
            own: list[str] = []
            if "label" in nodes:
                nodes["label"] = tidy_labels(nodes["label"], self.settings.data, own)
            if self.learning:
                by_file = nodes.groupby(level=0, sort=False)
                parts = np.concatenate([read_parts(rows.droplevel(0), path) for path, rows in by_file])
                try:
                    split_labels(
                        nodes["id"].tolist(), nodes["label"], parts, 0, f"task {name} is left out", own
                    )
                except InputError as error:
                    notes.append(str(error))
                    continue
            elif name not in self.recipe.tasks:
                own.append("the recipe has no such task, so it must be learned before it can be predicted")
            drafts.append(Draft(name, nodes, np.empty((2, 0), np.int64), own))
        if not drafts:
            raise InputError("\n".join([f"{self.files[0]}: no task is left to import", *notes[:20]]))
        return drafts

    def _with_listed_edges(self, drafts: list[Draft], path: Path, notes: list[str]) -> list[Draft]:
        listing = read_edge_table(path, self.settings.data.columns.standard)
        known = np.zeros((2, len(listing)), bool)
        used = np.zeros(len(listing), bool)
        linked = []
        for draft in drafts:
            pairs = np.stack([find_ids(listing[end], draft.nodes["id"]) for end in ENDS])
            inside = (pairs >= 0).all(axis=0)
            known |= pairs >= 0
            used |= inside
            linked.append(replace(draft, edges=undirected(pairs[:, inside], len(draft.nodes))))
        absent = ~known.all(axis=0)
        if absent.any():
            at = int(absent.argmax())
            example = f"{quoted(listing[ENDS[known[:, at].argmin()]].iloc[at])} in row {listing.index[at]}"
            if absent.all():
                raise InputError(
                    f"{path}: no edge joins two imported ids; the first unknown one is {example}"
                )
            notes.append(
                f"{path}: left out {count(int(absent.sum()), 'edge')} to absent ids, such as {example}"
            )
        if between := int((~used & ~absent).sum()):
            notes.append(f"{path}: left out {count(between, 'edge')} between different tasks")
        return linked

    def _with_pictures(self, draft: Draft, problems: Problems) -> Draft:
        if "image" not in draft.nodes:
            return draft
        column = draft.nodes["image"]
        folders = {path: (self.pictures or path.parent).absolute() for path in self.files}
        cells = [
            cell if not cell or is_url(cell) else locate(folders[at[0]], cell) for at, cell in column.items()
        ]
        if self.recipe.download:
            cache = self.settings.encoders.cache_folder
            cells = download(cells, cache, self.settings.downloads, draft.notes, self.progress)
        elif urls := sum(map(is_url, cells)):
            draft.notes.append(
                f"{count(urls, 'picture')} given by URL and not fetched; --download fetches them"
            )
            cells = ["" if is_url(cell) else cell for cell in cells]
        items, faults = picture_items(cells, Path(os.sep))
        for path in self.files:
            own = {at: why for at, why in faults.items() if column.index[at][0] == path}
            causes = {
                column.index[at][1]: f"picture {quoted(column.iloc[at])} {why}" for at, why in own.items()
            }
            report_pictures(causes, path, self.settings.data, problems, draft.notes)
        return replace(draft, pictures=items)

    def _linked(self, draft: Draft, content: dict[str, Items], recipe: Recipe) -> Draft:
        nodes, edges = draft.nodes, [draft.edges]
        ids = nodes["id"].tolist()
        for position, column in enumerate(recipe.link_by):
            members = np.flatnonzero(nodes[position] != "")
            groups = pd.factorize(nodes[position].iloc[members])[0]
            edges.append(link_groups(ids, members, groups, recipe.neighbours))
            if "label" in nodes and _decides_label(nodes[position], nodes["label"]):
                draft.notes.append(
                    f"rows that share a {quoted(column)} always share their label; if that column is derived "
                    "from the label, do not link by it"
                )
        kinds = [kind for kind in recipe.sources if kind in content]
        if recipe.nearest and kinds:
            settings = self.settings.encoders
            encoded = [
                encode_items(content[k], recipe.sources[k], settings, map, self.progress) for k in kinds
            ]
            edges.append(link_nearest(ids, encoded, recipe.neighbours))
            if not self.learning and len(ids) < 10 * recipe.neighbours:
                draft.notes.append(
                    f"with only {count(len(ids), 'row')}, the nearest are not very near; "
                    "export the new rows together with the old ones for better links"
                )
        return replace(draft, edges=undirected(np.concatenate(edges, axis=1), len(ids)))


def _contents(draft: Draft) -> dict[str, Items]:
    """The modalities that at least one node has."""
    columns = {
        "text": text_items(draft.nodes["text"]) if "text" in draft.nodes else None,
        "image": draft.pictures,
    }
    contents = {}
    for kind, items in columns.items():
        if items and (empty := items.keys.count(b"")):
            draft.notes.append(items.gaps)
        if items and empty < len(items.keys):
            contents[kind] = items
    return contents


def _with_features(
    drafts: list[Draft], contents: list[dict[str, Items]], notes: list[str]
) -> tuple[list[Draft], list[dict[str, Items]]]:
    bare = [draft for draft, content in zip(drafts, contents, strict=True) if not content]
    lines = [f"task {draft.name} is left out: {'; '.join(draft.notes)}" for draft in bare]
    if len(bare) == len(drafts):
        raise InputError("\n".join(["no row has a text or a picture", *lines[:20]]))
    notes += lines
    return [draft for draft, content in zip(drafts, contents, strict=True) if content], list(
        filter(None, contents)
    )


def _decides_label(shared: pd.Series, labels: pd.Series) -> bool:
    """Whether there are enough shared values for it to matter, and none spans two labels."""
    both = (shared != "") & (labels != "")
    kinds = labels[both].groupby(shared[both]).nunique()
    return bool(both.sum() >= 2 * len(kinds) > 0 and kinds.max() == 1)
