"""What an import does to the stream that it writes into."""

import errno
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mscgl.base.errors import InputError
from mscgl.graphs.folders.reading import DataSettings, read_graph
from mscgl.graphs.folders.recipe import Recipe, load_recipe, task_recipe
from mscgl.graphs.importers.names import TaskFinder, folder_names, task_key
from mscgl.importing import import_table
from tests.graphs.test_rows import png


def export(*tasks, rows=8, text="mug"):
    cells = [(f"n{at}", task, f"{text} {at}", "ab"[at % 2]) for task in tasks for at in range(rows)]
    return pd.DataFrame(cells, columns=["id", "task", "text", "label"])


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_each_task_keeps_the_recipe_of_its_own_import(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("media", "encoder"):
        Path(folder).mkdir()
    Path("media/a.png").write_bytes(png(1))
    home = export("Home").assign(image="a.png", label=["a", "b", "-1", "-1"] * 2)
    import_table(home, "out", pictures="media", settings=["encoders.text=encoder", "data.no_label=-1"])
    toys = export("Toys").rename(columns={"text": "title"})
    import_table(toys, "out", text="title")
    first, second = task_recipe(Path("out/Home")), task_recipe(Path("out/Toys"))
    assert (first.encoders, first.task_values) == ({"text": str(tmp_path / "encoder")}, ("Home",))
    assert (second.encoders, second.text, second.pictures) == ({}, ("title",), None)
    (task,) = import_table(home, "next", recipe="out").tasks
    assert task.classes == {"a": 2, "b": 2}
    assert read_graph(task.folder, DataSettings()).modalities["image"].missing == 0
    assert import_table(toys, "next", recipe="out").tasks[0].folder.name == "Toys"


def test_a_stream_of_the_first_release_keeps_its_recipe_its_names_and_its_links(tmp_path, encoders):
    settings = {"encoders.text": encoders["text"]}
    old = import_table(export("C", text="&amp;"), tmp_path / "old", nearest=True, settings=settings).stream
    keys = ("id", "task", "label", "split", "text", "image", "link_by", "nearest", "sources", "tasks")
    released = load_recipe(old).model_dump(mode="json", include=set(keys)) | {"format": 1}
    (old / "recipe.json").write_text(json.dumps(released))
    (old / "C/.imported").write_text("")
    recipe = task_recipe(old / "C")
    assert [task.folder.name for task in import_table(export("C#"), old).tasks] == ["C#"]
    assert (task_recipe(old / "C"), recipe.format) == (recipe, 1)
    (task,) = import_table(export("c", text="&amp;"), tmp_path / "new", recipe=old).tasks
    assert (task.folder.name, task.edges) == ("C", 28)
    assert read_graph(task.folder, DataSettings()).to_encode["text"].values[0] == "&amp; 0"


def test_tasks_keep_their_names_apart_from_one_import_to_the_next(tmp_path):
    values = ["C", "C#", "C++", "काम", "कम", "A / B", "A-B", "🍎", "🍐", "nul", "x" * 300, "x" * 301]
    names = {
        task_recipe(t.folder).task_values[0]: t.folder.name
        for t in import_table(export(*values), tmp_path).tasks
    }
    assert [names[value] for value in ("C", "C#", "C++", "काम", "कम", "A-B", "nul")] == [
        *values[:5],
        "A-B",
        "task-nul",
    ]
    assert len(set(names.values())) == len(values)
    for value in ("A / B", "🍐", "x" * 301):
        (task,) = import_table(export(value), tmp_path / "new", recipe=tmp_path).tasks
        assert task.folder.name == names[value]
    assert import_table(export("A & B"), tmp_path).tasks[0].folder.name not in names.values()


def test_spellings_of_one_task_take_the_commonest(tmp_path):
    table = export("Home").assign(task=["HOME", "Home.", "Ｈｏｍｅ", *["Home"] * 5])
    assert [(task.folder.name, task.nodes) for task in import_table(table, tmp_path).tasks] == [("Home", 8)]


@given(st.sets(st.text("aA#./ -_é\u093e🍎", min_size=1, max_size=4).filter(str.strip), min_size=1))
def test_two_values_share_a_folder_only_if_they_are_one_task(values):
    folders = folder_names(values, {}, [])
    assert len({name.casefold() for name in folders.values()}) == len(set(map(task_key, values)))
    assert all(name[0] != "." and "/" not in name for name in folders.values())
    finder = TaskFinder({name: Recipe(task_values=(value,)) for value, name in folders.items()})
    assert all(finder.find(value) == [name] for value, name in folders.items())


def test_a_few_corrections_do_not_replace_a_task(tmp_path):
    import_table(export("Home", rows=40), tmp_path)
    before = contents(tmp_path)
    for options in ({}, {"overwrite": True}, {"overwrite": True, "recipe": tmp_path}):
        with pytest.raises(InputError, match="mscgl update RUN"):
            import_table(export("Home"), tmp_path, **options)
    assert contents(tmp_path) == before


def test_overwriting_keeps_what_the_user_added(tmp_path):
    import_table(export("Home").assign(image=png(1)), tmp_path)
    np.save(tmp_path / "Home/price.npy", np.ones((8, 1)))
    (tmp_path / "Home/pictures/mine.png").write_bytes(png(2))
    import_table(export("Home", text="cup"), tmp_path, overwrite=True)
    names = {".imported", "nodes.csv", "edges.csv", "price.npy", "pictures/mine.png"}
    assert set(contents(tmp_path / "Home")) == names
    with pytest.raises(InputError, match=r"price\.npy: has a row for each old node"):
        import_table(export("Home")[::-1], tmp_path, overwrite=True)
    assert set(contents(tmp_path / "Home")) == names


def test_imports_at_once_all_arrive(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: import_table(export(name), tmp_path / "out"), "ABCD"))
    assert load_recipe(tmp_path / "out").tasks == tuple("ABCD")
    assert all(task_recipe(tmp_path / "out" / name).task_values == (name,) for name in "ABCD")


@pytest.fixture
def stream(tmp_path):
    """A stream with a file of the user's, and its contents before and after a second import."""
    import_table(export("A"), tmp_path / "start")
    (tmp_path / "start/A/notes.txt").write_text("mine")
    shutil.copytree(tmp_path / "start", tmp_path / "end")
    second_import(tmp_path / "end")
    return tmp_path / "start", contents(tmp_path / "start"), contents(tmp_path / "end")


def second_import(out):
    import_table(export("A", "B", text="cup"), out, overwrite=True)


def test_a_full_disk_changes_nothing(stream, monkeypatch):
    out, before, after = stream
    for fatal in count():
        calls = count()

        def sync(descriptor, calls=calls, fatal=fatal):
            if next(calls) == fatal:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        monkeypatch.setattr(os, "fsync", sync)
        try:
            second_import(out)
            break
        except InputError as error:
            assert f"{out}: cannot be written: No space" in str(error)
        assert contents(out) == before
    assert fatal > 6
    assert contents(out) == after


def test_an_import_killed_at_any_rename_is_undone_or_finished_by_the_next(stream, tmp_path, monkeypatch):
    out, before, after = stream
    moments = []

    def copying_first(rename):
        def call(source, target):
            moments.append(shutil.copytree(out, tmp_path / f"killed-{len(moments)}"))
            rename(source, target)

        return call

    with monkeypatch.context() as patch:
        for name in ("rename", "replace"):
            patch.setattr(os, name, copying_first(getattr(os, name)))
        second_import(out)
    outcomes = []
    for killed in moments:
        with pytest.raises(InputError, match="already imported"):
            import_table(export("A"), killed)
        outcomes.append([before, after].index(contents(killed)))
    assert outcomes == sorted(outcomes)
    assert set(outcomes) == {0, 1}
