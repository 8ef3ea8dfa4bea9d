import shutil

import pandas as pd
import pytest
from typer.testing import CliRunner

from mscgl.base.errors import InputError
from mscgl.cli.importing import app
from mscgl.graphs.data.task import FIELD_BREAK
from mscgl.graphs.folders.reading import read_graph, read_stream
from mscgl.graphs.folders.settings import DataSettings
from mscgl.importing import import_table
from tests.streams import write_task

COLUMNS = {"id": "sku", "task": "department", "label": "kind", "text": ["title", "colour"]}


@pytest.fixture
def export(tmp_path):
    """48 products in two departments, with the pictures beside the table."""
    nodes = pd.read_csv(write_task(tmp_path / "shop", nodes=48, raw=("text", "image")) / "nodes.csv")
    return pd.DataFrame(
        {
            "SKU": [f"{at:03}" for at in range(48)],
            "Department": ["Home / Garden"] * 24 + ["../toys"] * 24,
            "Title": nodes["text"],
            "Colour": ["", "red"] * 24,
            "Photo": nodes["image"],
            "Brand": ["Acme", "ACME ", "Bolt", "Bolt", "", ""] * 8,
            "Kind": nodes["label"].map({"c0": "=fruit", "c1": "-1"}),
        }
    )


def run(export, tmp_path, out="out", **options):
    export.to_csv(tmp_path / "shop/export.csv", sep=";", index=False)
    options = options if "recipe" in options else COLUMNS | {"link_by": "brand"} | options
    return import_table(tmp_path / "shop/export.csv", tmp_path / out, **options)


def tasks(stream):
    return read_stream(stream, DataSettings(), 0)


def test_an_export_becomes_tasks_that_stand_alone(export, tmp_path):
    imported = run(pd.concat([export, export[:1]]), tmp_path, image="photo")
    shutil.rmtree(tmp_path / "shop")
    home, toys = tasks(imported)
    assert (home.name, toys.name) == ("Home-Garden", "toys")
    assert home.ids == export["SKU"][:24].tolist()
    assert home.to_encode["text"].values[:2] == [export["Title"][0], export["Title"][1] + FIELD_BREAK + "red"]
    assert home.modalities == {"image": (None, 0), "text": (None, 0)}
    assert home.split.class_counts == imported.tasks[0].classes == {"-1": 12, "=fruit": 12}
    assert home.edges.shape[1] == 2 * (8 * 7 // 2)
    assert ",=fruit" not in (home.folder / "nodes.csv").read_text()
    assert imported.notes == ["1 row folded into the product that they repeat or continue: export.csv row 50"]


def test_next_weeks_export_needs_no_labels_and_has_only_the_users_own_links(export, tmp_path, encoders):
    settings = {f"encoders.{kind}": folder for kind, folder in encoders.items()}
    first = run(export, tmp_path, image="photo", nearest=True, neighbours=2, settings=settings)
    export["Department"] = export["Department"].str.upper()
    later = run(export.drop(columns="Kind"), tmp_path, "next", recipe=first)
    for learned, new in zip(tasks(first), later.tasks, strict=True):
        assert new.folder.name == learned.name
        assert set(learned.links.kinds) == {"brand", "nearest"}
        assert (
            read_graph(new.folder, DataSettings()).edges.tolist() == learned.links.by_kind["brand"].tolist()
        )
    with pytest.raises(InputError, match="--neighbours: not as in the recipe"):
        run(export, tmp_path, "other", recipe=first, neighbours=3)
    assert run(export[:1], tmp_path, "one", recipe=first).tasks[0].nodes == 1


def test_a_table_with_the_standard_names_needs_no_options(tmp_path, encoders):
    table = write_task(tmp_path / "shop", nodes=40, raw=("text",)) / "nodes.csv"
    settings = [f"encoders.text={encoders['text']}"]
    (task,) = tasks(import_table(table, tmp_path / "out", nearest=True, neighbours=3, settings=settings))
    assert task.split.test_nodes.tolist() == [at for at in range(40) if at // 2 % 4 == 3]
    assert (task.edges[0] % 2 == task.edges[1] % 2).mean() > 0.7
    later = import_table(table.rename(tmp_path / "june.csv"), tmp_path / "next", recipe=tmp_path / "out")
    assert later.tasks[0].folder.name == "nodes"


def test_edges_from_a_file_stay_inside_their_task(export, tmp_path):
    (tmp_path / "pairs.csv").write_text("source,target\n000,001\n001,000\n024,030\n000,047\n000,999\n")
    imported = run(export, tmp_path, link_by=(), edges=tmp_path / "pairs.csv")
    assert [task.edges.tolist() for task in tasks(imported)] == [[[0], [1]], [[0], [6]]]
    assert "1 edge to absent ids, such as '999' in row 6" in imported.notes[0]
    assert "1 edge between different tasks" in imported.notes[1]
    assert "--edges gives those" in run(export, tmp_path, "bare", recipe=imported).notes[0]
    later = run(export[:1], tmp_path, "next", recipe=imported, edges=tmp_path / "pairs.csv")
    outside = (later.tasks[0].folder / "outside.csv").read_text()
    assert outside == "source,target\n000,001\n001,000\n000,047\n000,999\n"


def test_urls_are_fetched_only_when_asked(export, tmp_path, shop):
    export["Photo"] = [f"{shop.url}/grey/{at}.png, {shop.url}/gone" for at in range(47)] + [
        shop.url + "/gone"
    ]
    imported = run(export, tmp_path, image="photo")
    assert not shop.requests
    assert "--download fetches them" in imported.tasks[0].notes[0]
    imported = run(export, tmp_path, image="photo", download=True, overwrite=True)
    assert [task.modalities["image"].missing for task in tasks(imported)] == [0, 1]
    assert shop.requests["/gone"] == 1


def test_what_is_left_out_is_named(export, tmp_path):
    export.loc[24:, "Kind"], export.loc[0, "Department"], export["Brand"] = "doll", "", export["Kind"]
    imported = run(export, tmp_path)
    assert [task.nodes for task in imported.tasks] == [23]
    assert imported.notes[0] == "1 row with no task, left out: export.csv row 2"
    assert imported.notes[1].startswith("task toys is left out: one class only, 'doll'")
    assert "always share their label" in imported.tasks[0].notes[-1]


@pytest.mark.parametrize(
    ("cell", "options", "message"),
    [
        (None, {"link_by": "Kind"}, "--link-by kind: that is the label"),
        (None, {"text": "kind"}, "--text kind: that is the label"),
        (None, {"label": None}, "--label.*the columns are .*'Kind'"),
        (None, {"text": ()}, "--text or --image"),
        (None, {"text": "name"}, "no column 'name'; found 'SKU'"),
        (None, {"neighbours": 0}, "neighbours input should be greater"),
        (None, {"settings": ["encoder.text=x"]}, "unknown setting"),
        (("SKU", "002"), {}, "export.csv, row 7: duplicate id '002', with another label than in row 4"),
        (("SKU", ""), {}, "export.csv, row 7: the id is empty"),
        (("Photo", "no.png"), {"image": "photo"}, "export.csv, row 7: picture 'no.png' does not exist"),
        (None, {"id": None, "edges": "pairs.csv"}, "--edges names rows by their ids"),
        (None, {"column": "Kind"}, "--column kind: that is the label"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(export, tmp_path, cell, options, message):
    if cell:
        export.loc[5, cell[0]] = cell[1]
    with pytest.raises(InputError, match=message):
        run(export, tmp_path, **options)
    assert not (tmp_path / "out").exists()


def test_only_imported_folders_are_replaced_and_only_when_asked(export, tmp_path):
    run(export, tmp_path)
    with pytest.raises(InputError, match="add --overwrite"):
        run(export, tmp_path)
    assert [len(task.ids) for task in tasks(run(export[4:], tmp_path, overwrite=True))] == [20, 24]
    (tmp_path / "mine/toys").mkdir(parents=True)
    with pytest.raises(InputError, match="was not made by an import"):
        run(export, tmp_path, "mine", overwrite=True)


def test_the_command_prints_the_classes_as_text_and_the_next_step(export, tmp_path):
    export.replace("-1", "[red]x[/b]").to_excel(tmp_path / "export.xlsx")
    options = "--id sku --label kind --text title --text colour --link-by brand"
    result = CliRunner().invoke(app, f"table {tmp_path}/export.xlsx {options} --out {tmp_path}/out")
    assert result.exit_code == 0
    for line in ("export: 48 nodes, 160 edges, 2 classes", "24  [red]x[/b]", "Next: mscgl learn"):
        assert line in result.output
