"""`evaluate`, `history` and `undo --to`, and what keeps an old export from undoing later work."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import mscgl
from tests.commands.cli import command
from tests.noisy_shop import answers, in_sizes, learn, titles
from tests.shops import store_bytes
from tests.streams import write_task

OLD, WEEK, NEW = titles(400, 0), titles(200, 2), titles(500, 1)
FIXED = OLD[OLD["label"] == "c0"][:9].assign(label="c1")


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    return learn(tmp_path_factory.mktemp("versions"), OLD).folder.parent


@pytest.fixture
def run(learned, tmp_path):
    return mscgl.load(shutil.copytree(learned, tmp_path, dirs_exist_ok=True) / "run")


def classes(run):
    return set(run.store.manifest().task("shop").card.classes)


def test_evaluate_leaves_out_what_either_version_has_learned(run, tmp_path, capfd):
    then = answers(run, NEW)
    run.update(WEEK)
    now, strange = answers(run, NEW), titles(20, 3, (1,), 50)
    pd.concat([OLD[:30], WEEK[:20], in_sizes(OLD[30:40]), NEW, strange]).to_csv(
        tmp_path / "all.csv", index=False
    )
    assert (
        command("evaluate", run.folder, tmp_path / "all.csv", "--version", 1, "--out", tmp_path / "e.json")
        == 0
    )
    found, shown = json.loads((tmp_path / "e.json").read_text()), capfd.readouterr().out
    assert found["learned"] == [*OLD["id"][:30], *WEEK["id"][:20]]
    assert (found["rows"], len(found["near_duplicates"])) == (520, 40)
    assert [found["accuracy"], found["earlier"]["accuracy"]] == pytest.approx(
        [100 * one["right"].sum() / 520 for one in (now, then)]
    )
    assert found["unseen"] == pytest.approx(100 * 20 / 520)
    assert found["precision"] == pytest.approx(100 * now["right"][now["accepted"]].mean(), abs=1)
    one = found["tasks"]["shop"]["classes"]["c3"]
    assert one["accuracy"] == pytest.approx(100 * now["right"][NEW["label"] == "c3"].mean())
    assert one["interval"][0] < found["interval"][0] + one["accuracy"] - found["accuracy"]
    assert "Left out, as learned already: 50 rows" in shown
    with pytest.raises(mscgl.InputError, match="no labelled row to measure on: the run has learned 400 rows"):
        run.evaluate(tmp_path / "stream")


def test_evaluate_repeats_the_test_figure_of_a_graph_and_shows_no_test_label_to_a_neighbour(tmp_path):
    task = write_task(tmp_path / "graph", classes=3, nodes=600, degree=8, signal=0.3)
    settings = {"members": ["linear", "labels"]}
    run = mscgl.learn(task, tmp_path / "run", settings=settings, address="none", quiet=True)
    found = run.evaluate(task)
    assert (found.rows, found.accuracy) == (run.results.measurements[0].rows, pytest.approx(run.results.ap))
    assert found.tasks["graph"].labels_learned == run.results.labels_learned[0] == "training and validation"


def test_history_says_what_changed_and_undo_goes_to_any_version(run, capfd):
    held = [answers(run, NEW)]
    for change in (
        lambda: run.update(WEEK),
        lambda: run.update(FIXED),
        lambda: run.relabel("shop", "c2", "two"),
    ):
        change()
        held.append(answers(run, NEW))
    assert run.history()["changes"].tolist()[:3] == [
        "shop: 400 rows in 8 classes",
        "shop: 200 rows added, 0 corrected, 0 unchanged",
        "shop: 0 rows added, 9 corrected, 0 unchanged",
    ]
    for version in (2, 4, 1):
        assert command("undo", run.folder, "--to", version) == 0
        pd.testing.assert_frame_equal(answers(run, NEW), held[version - 1], check_exact=True)
    run.update(FIXED)
    assert command("history", run.folder) == 0
    last = capfd.readouterr().out.splitlines()[-2]
    assert (last[:5], last.endswith("update shop, after version 1")) == ("*   5", True)


def test_a_dry_run_says_the_same_and_changes_nothing(run):
    files, dry = store_bytes(run), run.update(pd.concat([WEEK, FIXED]), dry_run=True, sample=True)
    assert store_bytes(run) == files
    assert run.update(pd.concat([WEEK, FIXED]), sample=True) == dry


def test_erasing_leaves_no_class_in_any_version_and_no_audit(run):
    run.relabel("shop", "c2", "Teapots")
    answers(run, NEW, audit=0.5)
    run.update(NEW, sample=True)
    run.forget("shop", erase=True)
    assert not [path for path in run.folder.rglob("*.*") if b"Teapots" in path.read_bytes()]
    assert not list(run.folder.rglob("*.safetensors"))


def test_a_relearn_from_the_old_export_names_what_it_would_lose(run, tmp_path):
    run.update(pd.concat([WEEK, FIXED]))
    with pytest.raises(mscgl.InputError, match=r"200 rows from updates.* and 9 corrections"):
        learn(tmp_path, OLD, relearn="shop")
    whole = pd.concat([OLD, WEEK, FIXED]).drop_duplicates("id", keep="last")
    assert sum(learn(tmp_path, whole, relearn="shop").store.manifest().task("shop").card.sizes) == 600
    run.undo()
    assert sum(learn(tmp_path, OLD, "shop", shrink=True).store.manifest().task("shop").card.sizes) == 400


def test_an_old_export_takes_back_no_correction_unless_that_is_meant(run):
    run.update(FIXED)
    run.update(FIXED[:3].assign(label="c2"))
    (done,) = run.update(pd.concat([OLD, WEEK]))
    assert (done.added, done.corrected) == (200, 0)
    assert "since been corrected, as in an old export; --force takes it back: 9" in done.notes[0]
    assert run.update(OLD, force=True, dry_run=True)[0].corrected == 9
    assert run.update(FIXED.assign(label="c0"))[0].corrected == 9


def test_an_old_export_does_not_teach_an_old_title_again(run):
    assert run.update(OLD[:5].assign(text=OLD["text"][:5] + " renewed"))[0].corrected == 5
    assert run.update(OLD)[0].unchanged == len(OLD)


def test_known_rows_vote_with_their_corrected_labels(tmp_path):
    task = write_task(tmp_path / "s/graph", classes=4, nodes=800, degree=10, signal=0.5, split=False)
    nodes = pd.read_csv(task / "nodes.csv")
    new, true = nodes.index >= 600, nodes["label"]

    def write(folder, labels):
        nodes.assign(label=labels.where(~new)).to_csv(
            shutil.copytree(task, folder, dirs_exist_ok=True) / "nodes.csv", index=False
        )
        return folder

    old, fixed = (
        write(tmp_path / "old/graph", true.replace("c3", "c2")),
        write(tmp_path / "fixed/graph", true),
    )
    settings = {"members": ["linear", "labels", "summary"]}
    run = mscgl.learn(old, tmp_path / "run", settings=settings, address="none", quiet=True)
    run.update(fixed)
    rows = tmp_path / "new/graph"
    rows.mkdir(parents=True)
    nodes[new][["id"]].to_csv(rows / "nodes.csv", index=False)
    for path in task.glob("*.npy"):
        np.save(rows / path.name, np.load(path)[new])
    stale, right = (run.predict(rows, known=one) for one in (old, fixed))
    pd.testing.assert_frame_equal(stale, right)
    assert (right["prediction"] == "c3")[true[new].to_numpy() == "c3"].mean() > 0.7
    pd.testing.assert_frame_equal(run.predict(old), run.predict(fixed))


def test_reviewed_doubts_go_back_into_update_and_are_not_listed_again(tmp_path):
    table = (
        pd.concat([OLD, FIXED])
        .drop_duplicates("id", keep="last")
        .rename(columns={"text": "title", "label": "kind"})
    )
    run = learn(
        tmp_path,
        table.assign(price="1,50", brand="=Acme"),
        text="title",
        label="kind",
        column=["price", "brand"],
    )
    mscgl.review(run.folder, tmp_path / "stream", tmp_path / "doubts.csv")
    assert run.update(tmp_path / "doubts.csv")[0].corrected == 0
    doubts = pd.read_csv(tmp_path / "doubts.csv")
    wrong = doubts["id"].isin(FIXED["id"])
    doubts.assign(label=doubts["label"].mask(wrong, "c0")).to_csv(tmp_path / "doubts.csv", index=False)
    assert run.update(tmp_path / "doubts.csv")[0].corrected == wrong.sum() > 4
    assert sum(run.store.manifest().task("shop").card.sizes) == 400
    again = mscgl.review(run.folder, tmp_path / "stream", all_rows=True)
    assert set(again["label"][again["id"].isin(doubts["id"][wrong])]) == {"c0"}


def test_a_relearn_without_a_renamed_class_leaves_a_run_that_works(run, tmp_path):
    run.relabel("shop", "c0", "zero")
    learn(tmp_path, OLD[OLD["label"] != "c0"], "shop", shrink=True)
    assert run.update(WEEK)[0].new_classes == ["c0"]


def test_a_relearn_keeps_a_rename_and_parts_a_merge_that_the_data_does_not_have(run, tmp_path):
    run.relabel("shop", "c0", "zero")
    run.relabel("shop", "c1", "c2")
    assert classes(learn(tmp_path, OLD, "shop")) == {"zero", *(f"c{at}" for at in range(1, 8))}


@pytest.mark.parametrize(
    ("rows", "new"),
    [
        (WEEK, []),
        (pd.concat([OLD, WEEK.replace("c0", "zero")]), []),
        (titles(10, 3, (1,), 50, 1).assign(label="c0"), ["c0"]),
        (pd.concat([WEEK.replace("c0", "zero"), NEW[NEW["label"] == "c0"][:2]]), ["c0"]),
    ],
    ids=["old name", "old export", "other rows", "beside the new name"],
)
def test_a_renamed_classs_old_name_can_become_a_new_class(run, rows, new):
    run.relabel("shop", "c0", "zero")
    assert run.update(rows)[0].new_classes == new


def test_a_mistyped_member_is_not_recorded(tmp_path):
    task = write_task(tmp_path / "task")
    with pytest.raises(mscgl.InputError, match="no member 'linaer'"):
        mscgl.learn(task, tmp_path / "run", settings={"members": ["linaer"]}, address="none")
    assert not (tmp_path / "run").exists()


def test_doubts_about_ready_features_go_back_with_the_known_rows(tmp_path):
    task = write_task(tmp_path / "task", signal=0.3)
    run = mscgl.learn(task, tmp_path / "run", settings={"members": ["linear"]}, address="none", quiet=True)
    doubts = mscgl.review(run.folder, task, all_rows=True).query("split == 'train'")[:3]
    doubts = doubts.assign(label=doubts["suggestion"]).drop(columns="split")
    with pytest.raises(mscgl.InputError, match="which these rows lack; --known STREAM"):
        run.update(doubts)
    assert run.update(doubts, known=task)[0].corrected == 3
