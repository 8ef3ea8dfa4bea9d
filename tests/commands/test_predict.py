"""`predict`, from tables, frames, folders and streams."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mscgl
from tests.commands.cli import command
from tests.learning import TINY
from tests.shops import learn_shop, products
from tests.streams import write_task

NEW = products(8, seed=1, without=["Kettles"])


def test_a_table_needs_no_import_and_keeps_its_order(run, tmp_path):
    NEW.drop(columns="kind").to_csv(tmp_path / "new.csv", index=False, sep=";")
    assert command("predict", run.folder, tmp_path / "new.csv", "--out", tmp_path / "out.csv") == 0
    table = pd.read_csv(tmp_path / "out.csv")
    assert list(table) == ["id", "prediction", "confidence", "task"]
    assert (
        table[["id", "task", "prediction"]].to_numpy().tolist()
        == NEW[["sku", "department", "kind"]].to_numpy().tolist()
    )
    pd.testing.assert_frame_equal(run.predict(NEW), table, check_dtype=False)


def test_a_stream_and_its_folders_answer_as_the_table_does(learned_shop, run):
    table = run.predict(products(without=["Kettles"])).set_index("id")
    whole = run.predict(learned_shop / "shop").set_index("id")
    pd.testing.assert_frame_equal(whole, table.loc[whole.index], atol=1e-5)
    assert list(run.predict(learned_shop / "shop" / "Garden")) == ["id", "prediction", "confidence"]


@given(st.lists(st.integers(0, len(NEW) - 1), min_size=1, max_size=6, unique=True), st.booleans())
def test_a_rows_answer_is_the_same_alone_in_any_batch_and_in_any_order(run, rows, any_task):
    whole, some = (
        run.predict(NEW, any_task=any_task).iloc[rows],
        run.predict(NEW.iloc[rows], any_task=any_task),
    )
    assert some["prediction"].tolist() == whole["prediction"].tolist()
    np.testing.assert_allclose(some["confidence"], whole["confidence"], atol=1e-3)


def test_with_no_task_named_it_is_chosen(run):
    table = run.predict(NEW.drop(columns=["department", "kind"]), probabilities=True, top=2)
    assert table["task"].tolist() == NEW["department"].tolist()
    assert table["prediction"].tolist() == NEW["kind"].tolist()
    every = np.sort(table.filter(like="p(").to_numpy())
    np.testing.assert_allclose(every.sum(axis=1), 1, atol=1e-3)
    np.testing.assert_allclose(every[:, [-1, -2]], table[["confidence", "confidence_2"]])
    partly = run.predict(NEW.assign(department=NEW["department"].where(NEW.index % 2 == 0)))
    assert partly["task"].tolist() == NEW["department"].tolist()


def test_suggestions_come_in_order_and_stop_at_the_last_class(run):
    table = run.predict(NEW[NEW["department"] == "Garden"], top=5)
    assert list(table)[3:] == ["prediction_2", "confidence_2", "prediction_3", "confidence_3"]
    assert (table["confidence_2"] >= table["confidence_3"]).all()
    assert {frozenset(row) for row in table.filter(like="prediction").to_numpy()} == {
        frozenset(["Spades", "Hoses", "Seeds"])
    }


def test_few_labels_accept_nothing_at_a_high_precision_and_say_so(run):
    strict, easy = run.predict(NEW, accept=0.995), run.predict(NEW, accept=0.8)
    assert not strict["accepted"].any()
    assert any("too few labels" in note for note in strict.attrs["notes"])
    assert easy["accepted"].mean() > 0.8


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_other_formats_keep_an_id_that_csv_must_escape(run, tmp_path, suffix):
    run.predict(NEW[:1].assign(sku="@ann"), out=tmp_path / f"out.{suffix}")
    path = tmp_path / f"out.{suffix}"
    assert (pd.read_parquet(path).iloc[0] if suffix == "parquet" else json.loads(path.read_text()))[
        "id"
    ] == "@ann"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--accept", "95"], "between 0 and 1"),
        (["--top", "0"], "--top must be 1 or more"),
        (["--task", "Toys"], "no task 'Toys'; it has Garden, Kitchen"),
        (["--task", "Garden", "--any-task"], "not both"),
        (["--out", "run/config.yaml"], "belongs to the run"),
        (["--out", "run/store/x.csv"], "belongs to the run"),
        (["--out", "new.csv"], "it is an input"),
    ],
)
def test_what_cannot_be_done_rightly_is_refused(run, tmp_path, monkeypatch, capfd, options, message):
    monkeypatch.chdir(tmp_path)
    NEW.to_csv("new.csv", index=False)
    assert command("predict", "run", "new.csv", "--out", "out.csv", *options) == 2
    assert message in capfd.readouterr().err
    assert not (tmp_path / "out.csv").exists()


@pytest.fixture(scope="module")
def by_brand(tmp_path_factory):
    """Titles that say nothing, and a maker, which is only a link, that says it all."""
    folder, table = tmp_path_factory.mktemp("linked"), products(40, only=["Mugs", "Pans"])
    table = table.assign(
        title=[f"item {n % 7}" for n in table.index], maker=table["kind"] + (table.index % 3).astype(str)
    )
    return folder, table, learn_shop(folder, table, link_by="maker")


def test_known_rows_lend_a_new_row_their_labels(by_brand):
    folder, table, run = by_brand
    for _, row in table.groupby("maker").head(1).iterrows():
        new = pd.DataFrame([row]).drop(columns="kind").assign(sku="new")
        assert run.predict(new)["confidence"].item() < 0.7
        answer = run.predict(new, known=folder / "shop").iloc[0]
        assert (answer["prediction"], answer["confidence"] > 0.9) == (row["kind"], True)


def test_no_row_sees_its_own_label_or_a_test_rows(by_brand, tmp_path):
    table, other = by_brand[1], {"Mugs": "Pans", "Pans": "Mugs"}
    tested = pd.Series(table.index % 4 == 3, table.index)
    run = learn_shop(
        tmp_path, table.assign(split=tested.map({True: "test", False: "train"})), link_by="maker"
    )
    before = run.predict(table)
    pd.testing.assert_frame_equal(
        run.predict(table.assign(kind=table["kind"].mask(tested, table["kind"].map(other)))), before
    )
    named = run.predict(table[:8].assign(sku=list("abcdefgh")), explain=True, known=tmp_path / "shop")
    similar = named["similar"].str.extractall(r"(\w+-\d+-\d+)")[0]
    assert len(similar) == 24 and not similar.isin(table["sku"][tested]).any()
    row = tested.idxmin()
    flipped = run.predict(table.assign(kind=table["kind"].mask(table.index == row, table["kind"].map(other))))
    assert flipped["confidence"][row] == pytest.approx(before["confidence"][row], abs=1e-5)
    assert (flipped["confidence"] != before["confidence"]).any()


def test_a_row_with_no_link_is_answered_as_by_a_model_that_had_none(tmp_path):
    runs = [
        mscgl.learn(
            write_task(tmp_path / name / "task", degree=degree, signal=1),
            tmp_path / name / "run",
            settings=TINY | more,
            address="none",
            quiet=True,
        )
        for name, degree, more in [
            ("linked", 3, {}),
            ("plain", 0, {"members": ["features", "trees", "linear", "summary"]}),
        ]
    ]
    new = write_task(tmp_path / "new", degree=0, signal=1, labelled=False, seed=5)
    pd.testing.assert_frame_equal(*(run.predict(new, "task") for run in runs), atol=1e-3)


@pytest.mark.parametrize("fault", ["wild row", "offset"])
def test_a_wild_row_or_a_large_offset_costs_nothing(tmp_path, fault):
    task = write_task(tmp_path / "task", widths={"x": 6}, nodes=120, signal=4)
    features = np.load(task / "x.npy").astype(np.float64) + 1.7e9 * (fault == "offset")
    clean = features.copy()
    features[0] = 999_999 if fault == "wild row" else features[0]
    np.save(task / "x.npy", features)
    run = mscgl.learn(task, tmp_path / "run", settings=TINY, address="none", quiet=True)
    assert run.results.ap == 100
    clean[5] = 999_999
    np.save(task / "x.npy", clean)
    assert run.predict(task)["prediction"].drop(5).tolist() == pd.Series(["c0", "c1"] * 60).drop(5).tolist()


def test_known_rows_of_another_width_are_refused(tmp_path):
    task = write_task(tmp_path / "task", widths={"x": 6})
    run = mscgl.learn(task, tmp_path / "run", settings={"members": ["linear"]}, address="none", quiet=True)
    with pytest.raises(mscgl.InputError, match="has 4 columns, but task was learned with 6"):
        run.predict(task, known=write_task(tmp_path / "other", widths={"x": 4}))
