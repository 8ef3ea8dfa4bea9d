"""Rows that come back to a run after other programs have saved them."""

import functools
import json
import shutil
import unicodedata
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest
from fastapi.testclient import TestClient

import mscgl
from mscgl.base.errors import InputError
from mscgl.runs.answering import Answerer
from mscgl.runs.inputs import UNLISTED
from mscgl.serving.app import application
from tests.graphs.test_exports import SAMPLES, USUAL

SETTINGS = {"members": ["words", "features", "summary"], "encoders.text": "none"}
FILED = ["Mugs", "Mugs", "Lamps", "Lamps"]


def learn(table, folder, **options):
    mscgl.import_table(table, folder / "out", **USUAL | options)
    return mscgl.learn(folder / "out", folder / "run", settings=SETTINGS, address="none", quiet=True)


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    return functools.cache(
        lambda name, **options: learn(SAMPLES / name, tmp_path_factory.mktemp("run"), **options)
    )


@pytest.fixture
def update(learned, tmp_path):
    """Rows added, rows corrected and new classes, in a copy of the run of that sample."""

    def update(name, rows, **options):
        run = shutil.copytree(learned(name, **options).folder, tmp_path / "run", dirs_exist_ok=True)
        (done,) = mscgl.update(run, (SAMPLES / name).with_name(rows) if isinstance(rows, str) else rows)
        return done.added, done.corrected, done.new_classes

    return update


def read(run, rows, learning=True):
    offers = Answerer(run.folder).snapshot().reader.read(rows, None, False, UNLISTED, True, learning)
    return next(iter(offers.offers[0].graphs.values())), "\n".join(offers.notes)


def texts(name):
    return pd.read_csv(SAMPLES / name, dtype=str)


@pytest.mark.parametrize(
    ("name", "later", "options", "corrected"),
    [
        ("zeros-lost-in-update/a.csv", "a-ids.csv", {}, 1),
        ("zeros-lost-in-update/a.csv", "a-labels.csv", {}, 0),
        ("numbers-respelled-in-update/a.csv", "a-later.csv", {"column": "price"}, 1),
        ("accents-in-ids/a.csv", "a-later.csv", {}, 0),
        ("boolean-spellings/a.xlsx", "a-later.csv", {}, 0),
        ("labels-in-lists/a.csv", "a-later.csv", {}, 0),
    ],
)
def test_rows_are_matched_by_value(update, name, later, options, corrected):
    assert update(name, later, **options) == (0, corrected, [])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("rounded-ids-in-update", r"row 3: duplicate id '2.00042E\+12'.*rounded"),
        ("two-labels-in-update", "row 5: duplicate id 'A1', with another label than in row 2"),
    ],
)
def test_repeated_ids_stop_an_update_but_not_a_prediction(learned, update, name, message):
    with pytest.raises(InputError, match=message):
        update(f"{name}/a.csv", "a-later.csv")
    later = SAMPLES / name / "a-later.csv"
    assert learned(f"{name}/a.csv").predict(later)["id"].tolist() == texts(later)["sku"].tolist()


def test_an_id_with_an_exponent_is_matched_if_it_is_exact_and_else_refused(learned):
    run, row = learned("rounded-ids-in-update/a.csv"), {"title": "Blue mug", "kind": "Mugs"}
    assert read(run, [row | {"sku": "2.0004170001E+12"}])[0].ids == ["2000417000100"]
    with pytest.raises(InputError, match="rounded the ids"):
        read(run, [row | {"sku": "2,00042E+12"}])


def test_a_table_that_has_its_zeros_keeps_other_ids_and_codes_apart(learned):
    rows = {"sku": ["00121", "124"], "title": ["Mug", "Cup"], "kind": ["0110", "110"]}
    graph, notes = read(learned("zeros-lost-in-update/a.csv"), rows)
    assert (graph.ids, graph.labels) == (rows["sku"], rows["kind"])
    assert "'124' beside '00124'" in notes
    assert "'110' is new beside '0110'" in notes


def test_a_folder_is_matched_by_value_too(update, tmp_path):
    (folder := tmp_path / "a").mkdir()
    rows = pd.read_csv(SAMPLES / "zeros-lost-in-update/a.csv")
    rows.set_axis(["id", "text", "label", "split"], axis=1).to_csv(folder / "nodes.csv")
    assert update("zeros-lost-in-update/a.csv", folder) == (0, 0, [])


def test_ids_that_were_learned_decomposed_still_match(tmp_path):
    rows = texts("accents-in-ids/a.csv")
    composed, decomposed = (rows.assign(sku=rows["sku"].str.normalize(form)) for form in ("NFC", "NFD"))
    run = learn(decomposed, tmp_path)
    assert read(run, composed)[0].ids == decomposed["sku"].tolist() != composed["sku"].tolist()
    twice = [
        {"sku": unicodedata.normalize(form, "é"), "title": "Mug", "kind": form} for form in ("NFC", "NFD")
    ]
    with pytest.raises(InputError, match="another label"):
        read(run, twice)


@pytest.mark.parametrize(
    "cell",
    [
        ["Mugs", "Mugs"],
        '["Mugs"]',
        "['Mugs' 'Mugs']",
        "('Mugs',)",
        {"id": 3, "name": "Mugs"},
        [{"value": "Mugs"}],
    ],
)
def test_a_list_or_an_object_gives_its_one_label(learned, cell):
    rows = [{"sku": "A1", "title": "Mug", "kind": cell}, {"sku": "A2", "title": "Cup", "kind": "[]"}]
    assert read(learned("labels-in-lists/a.csv"), rows)[0].labels == ["Mugs", ""]


@pytest.mark.parametrize("cell", [["Mugs", "Lamps"], "['Mugs', 'Lamps']"])
def test_several_labels_in_a_cell_stop_an_update_but_not_a_prediction(learned, cell):
    run, rows = learned("labels-in-lists/a.csv"), [{"sku": "A1", "title": "Tea mug", "kind": cell}]
    with pytest.raises(InputError, match="are lists or objects"):
        run.update(rows)
    assert run.predict(rows)["prediction"].tolist() == ["Mugs"]


@pytest.mark.parametrize("pair", [(1, 0), ("t", "f"), ("WAHR", "FALSCH"), ("yes", "no")])
def test_a_truth_is_its_class_however_it_is_spelt(learned, pair):
    rows = {"sku": ["A1", "A5"], "title": ["Mug", "Lamp"], "kind": pair}
    assert read(learned("boolean-spellings/a.xlsx"), rows)[0].labels == ["True", "False"]


def test_false_is_empty_in_a_row_that_comes_alone(learned):
    run = learned("false-for-empty/a.xlsx", text=("title", "details"))
    graph, _ = read(run, [{"sku": "B1", "title": "Mug", "details": False, "kind": "FALSE"}])
    assert (graph.to_encode["text"].values, graph.labels) == (["Mug"], [""])


@pytest.mark.parametrize(
    ("name", "later", "column", "classes"),
    [
        ("typed-numbers-after-decimal-comma/a.csv", "a-new.jsonl", "weight", ["Letters", "Freight"]),
        ("boolean-spellings/c.jsonl", "c-new.csv", "chilled", ["Pantry", "Fridge"]),
        ("units-in-columns/a.tsv", "a-new.tsv", "shipping_weight", ["Letters", "Freight"]),
        ("dates-as-columns/a.csv", "a-new.csv", "released", ["Clearance", "Current"]),
    ],
)
def test_a_column_that_decides_the_class_is_read_by_value(learned, name, later, column, classes):
    found = learned(name, column=column).predict((SAMPLES / name).with_name(later))["prediction"].tolist()
    assert found == classes * (len(found) // 2)


@pytest.mark.parametrize("form", ["frame", "decimal", "a.xlsx", "a.parquet", "a/nodes.parquet"])
def test_a_typed_number_has_no_doubtful_mark(learned, tmp_path, form):
    run = learned("typed-numbers-after-decimal-comma/a.csv", column="weight")
    rows = pd.DataFrame(
        {"id": ["a"], "text": "Parcel", "weight": Decimal("2.125") if form == "decimal" else 2.125}
    )
    if "." in form:
        (tmp_path / "a").mkdir()
        (rows.to_excel if form == "a.xlsx" else rows.to_parquet)(tmp_path / form)
        rows = tmp_path / form.removesuffix("/nodes.parquet")
    (column,) = run.store.manifest().task("a").card.columns
    assert column.numbers(read(run, rows, learning=False)[0].columns["weight"]).tolist() == [2.125]


def test_answers_have_a_frames_index_and_the_type_of_its_ids(learned):
    run, rows = learned("frame-index/a.csv"), texts("frame-index/a-new.csv").sort_values("title")
    assert rows.assign(filed=run.predict(rows)["prediction"]).sort_index()["filed"].tolist() == FILED
    rows["sku"] = pd.array([7, 8, 9, 10], "Int32")
    pd.testing.assert_series_equal(run.predict(rows)["id"], rows["sku"], check_names=False)
    indexed = rows.rename(columns={"sku": "id"}).set_index("id")
    assert run.predict(indexed).merge(rows, left_on="id", right_on="sku").shape[0] == 4
    assert run.predict(indexed).index.tolist() == [7, 8, 9, 10]


@pytest.mark.parametrize(
    "form",
    [
        lambda rows: rows["title"],
        lambda rows: rows["title"].tolist(),
        lambda rows: rows["title"].to_numpy(),
        lambda rows: rows.to_dict("records"),
        lambda rows: iter(rows.to_dict("records")),
        lambda rows: rows.to_dict("list"),
        pa.table,
    ],
)
def test_rows_may_be_held_in_any_usual_way(learned, form):
    rows = form(texts("frame-index/a-new.csv"))
    assert learned("frame-index/a.csv").predict(rows)["prediction"].tolist() == FILED


@pytest.mark.parametrize("rows", [7, [1, 2], [], [["a", "b"]]])
def test_what_holds_no_rows_is_refused(learned, rows):
    with pytest.raises(InputError):
        learned("frame-index/a.csv").predict(rows)


def served(run, body):
    with TestClient(application(Answerer(run.folder, serving=True), None), "http://127.0.0.1") as client:
        reply = client.post("/predict", json=body)
    assert reply.status_code == 200, reply.text
    return pd.DataFrame(reply.json()["predictions"])


def test_an_object_that_no_task_reads_is_passed_over(learned):
    run, request = learned("frame-index/a.csv"), SAMPLES / "unused-objects-in-requests/a-request.json"
    assert run.predict(request)["prediction"].tolist() == FILED
    assert served(run, json.loads(request.read_text()))["prediction"].tolist() == FILED


def parcels(numbers, kinds):
    return pd.DataFrame(
        {
            "sku": [1000 + at for at in numbers],
            "title": [f"{('Café', 'Thé', 'Jam')[at % 3]} parcel {at % 7}" for at in numbers],
            "weight": [0.125 + at % 5 / 4 + 6 * (at % 2) for at in numbers],
            "sent": [pd.Timestamp(2024, 1 + at % 12, 1 + at % 28) for at in numbers],
            "chilled": [at % 4 == 0 for at in numbers],
            "brand": [("Oru", "Lux", None)[at % 3] for at in numbers],
            "kind": [kinds[at % len(kinds)] for at in numbers],
        }
    )


def saved(rows, folder, form):
    folder.mkdir(exist_ok=True)
    path = folder / f"table.{form}"
    writers = {
        "csv": lambda: rows.to_csv(path, index=False),
        "txt": lambda: rows.to_csv(path, sep=";", decimal=",", date_format="%d.%m.%Y", encoding="utf-16"),
        "tsv": lambda: rows.astype({"chilled": int}).to_csv(path, sep="\t", date_format="%d %b %Y"),
        "jsonl": lambda: rows.to_json(path, orient="records", lines=True, date_format="iso"),
        "json": lambda: rows.to_json(path, orient="records", date_format="iso"),
        "parquet": lambda: rows.to_parquet(path),
        "xlsx": lambda: rows.to_excel(path, index=False),
    }
    return rows if form == "frame" else writers[form]() or path


def test_one_table_gives_the_same_answers_in_each_format(tmp_path):
    """Each run is also updated from the next format, and asked in all of them."""
    forms, kinds = ["frame", "csv", "txt", "jsonl", "json", "parquet", "xlsx"], ["Letters", "Freight"]
    first, new = parcels(range(40), kinds), parcels(range(100, 112), kinds).drop(columns="kind")
    later = pd.concat([first, parcels(range(40, 52), [*kinds, "Pallets"])], ignore_index=True)
    asked = [saved(new, tmp_path / "new", form) for form in [*forms, "tsv"]]
    body = {"rows": json.loads(new.to_json(orient="records", date_format="iso"))}
    answers = []
    for form, other in zip(forms, ["tsv", *forms[2:], "frame"], strict=True):
        folder = tmp_path / form
        run = learn(saved(first, folder, form), folder, column=["weight", "sent", "chilled", "brand"])
        (done,) = run.update(saved(later, folder, other))
        assert (done.added, done.corrected, done.new_classes) == (12, 0, ["Pallets"]), form
        answers += [*map(run.predict, asked), served(run, body).drop(columns="task")]
    for table in answers:
        pd.testing.assert_frame_equal(table.astype({"id": int}), answers[0], atol=2e-6)
