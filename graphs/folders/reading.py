"""Reading and checking task folders. Nothing here needs an encoder or imports torch."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mscgl.base.errors import InputError
from mscgl.base.problems import Problems, quoted
from mscgl.graphs.data.raw import KINDS, RawGraph, RawTask, cell_list, link_notes
from mscgl.graphs.data.task import Source
from mscgl.graphs.folders.features import feature_files, read_features
from mscgl.graphs.folders.links import read_links, read_users
from mscgl.graphs.folders.nodes import COLUMN, LINK, Nodes
from mscgl.graphs.folders.recipe import task_recipe
from mscgl.graphs.folders.settings import DataSettings
from mscgl.graphs.folders.streams import candidate_folders, task_name
from mscgl.graphs.values.labels import refuse_lists
from mscgl.graphs.values.measurements import refuse_measurements


def read_stream(
    stream: Path,
    settings: DataSettings,
    seed: int,
    learned: Mapping[str, DataSettings] | None = None,
    notes: list[str] | None = None,
) -> list[RawTask]:
    """Every task of a stream, or one error with the problems of them all.

    A task in `learned` is read with the settings given there. If it cannot be read, it is left out, with a
    line in `notes`.
    """
    problems, tasks, learned = Problems(), [], learned or {}
    for folder in candidate_folders(Path(stream)):
        name = task_name(folder)
        try:
            task = read_task(folder, learned.get(name, settings), seed)
            if name not in learned:
                _check_classes(task, settings)
            tasks.append(task)
        except InputError as error:
            if name not in learned:
                problems.add(str(error))
            elif notes is not None:
                cause = str(error).splitlines()[0]
                notes.append(f"{name} still answers as it was learned, but its data cannot be read: {cause}")
    problems.raise_if_any()
    return tasks


def _check_classes(task: RawTask, settings: DataSettings) -> None:
    if not task.kind.type.single:
        return
    refuse_lists(task.split.class_counts, str(task.folder))
    recipe = task_recipe(task.folder)
    if not settings.numeric_classes and not (recipe and recipe.data.get("numeric_classes")):
        refuse_measurements(task.split.class_counts, str(task.folder))


def read_task(folder: Path, settings: DataSettings, seed: int) -> RawTask:
    """A folder to learn from. `seed` decides the split where the table does not."""
    nodes = Nodes(Path(folder), settings, learning=True)
    graph, digests = _read(nodes, None, loose=False)
    problems, path = nodes.problems, nodes.path
    for name in settings.columns.inputs:
        if name not in graph.columns:
            problems.add(f"{path}: no column {quoted(name)}, which data.columns.inputs names")
    if graph.group_names is None and settings.columns.group not in ("", "group"):
        problems.add(f"{path}: no column {quoted(settings.columns.group)}, which data.columns.group names")
    if graph.times is None and settings.columns.time not in ("", "time") and graph.links.time is None:
        problems.add(
            f"{path}: no column of times {quoted(settings.columns.time)}, which data.columns.time names"
        )
    graph.notes.extend(
        f"the column {quoted(name)} is empty, so not used"
        for name, cells in graph.columns.items()
        if not any(cells)
    )
    graph = replace(
        graph,
        to_encode={name: items for name, items in graph.to_encode.items() if any(items.keys)},
        columns={name: cells for name, cells in graph.columns.items() if any(cells)},
    )
    if not graph.modalities and not graph.columns and not problems.lines and len(graph.links):
        graph.notes.append(
            f"the nodes have no features, so only the links are learned from{nodes.hint('text')}"
        )
    if not graph.modalities and not graph.columns and not len(graph.links) and not problems.lines:
        problems.add(
            f"{path}: the nodes have no features: no text, no pictures, no .npy file beside it and no edges"
            + nodes.hint("text")
            + (", or for numbers and categories data.columns.inputs=[NAME]" if nodes.hint("text") else "")
        )
    if nodes.kind.column not in nodes.table:
        problems.add(f"{path}: no column {settings.columns.label!r}{nodes.hint('label')}")
    elif graph.labels is not None:
        with problems.collecting():
            task = RawTask.of(graph, task_name(folder), digests, seed, str(path))
    problems.raise_if_any()
    return task


def read_graph(
    folder: Path,
    settings: DataSettings,
    sources: Mapping[str, Source] | None = None,
    *,
    loose: bool = False,
    commas: Sequence[str] = (),
) -> RawGraph:
    """A folder to predict for. Given a model's `sources`, other modalities are not looked at.

    With `loose`, an edge may lead to an id that is not in the folder. The inputs `commas` were learned with
    decimal commas.
    """
    nodes = Nodes(Path(folder), settings, learning=False, commas=commas)
    graph, _ = _read(nodes, sources, loose)
    nodes.problems.raise_if_any()
    return graph


def _read(
    nodes: Nodes, sources: Mapping[str, Source] | None, loose: bool
) -> tuple[RawGraph, Mapping[str, bytes]]:
    """The graph, and the digests of its ready features."""
    folder, notes = nodes.path.parent, nodes.notes
    files, kinds = feature_files(folder), [kind for kind in KINDS if kind in nodes.table]
    if sources is None:
        notes += [
            f"{files[kind].name} is used instead of the {kind} column" for kind in kinds if kind in files
        ]
        kinds = [kind for kind in kinds if kind not in files]
    else:
        files = {name: path for name, path in files.items() if name in sources and not sources[name].encoder}
        kinds = [kind for kind in kinds if kind in sources and sources[kind].encoder]
    recipe = task_recipe(folder)
    directed = nodes.settings.directed
    links, outside = read_links(nodes, recipe.directed if recipe and directed is None else directed, loose)
    ready = read_features(files, nodes)
    graph = RawGraph(
        folder,
        nodes.ids.tolist(),
        links,
        ready,
        {kind: nodes.items(kind) for kind in kinds},
        notes,
        columns=nodes.marked(COLUMN),
        labels=None if (labels := nodes.labels()) is None else cell_list(labels),
        kind=nodes.kind,
        parts=nodes.parts(),
        own_ids=recipe is None or recipe.id is not None,
        groups=nodes.marked(LINK),
        group_names=nodes.group_names(),
        outside=outside,
        times=nodes.times,
        users=read_users(nodes),
    ).completed()
    notes += link_notes(graph) if nodes.learning else []
    return graph, ready.digests
