import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import mscgl
from mscgl.graphs.data.context import GraphContext
from mscgl.graphs.data.task import Labelled
from mscgl.models.linear.logistic import centred_logits
from mscgl.trainers.inference import reviewing
from mscgl.trainers.members.registry import MEMBERS
from mscgl.trainers.stacking import out_of_fold
from tests.commands.cli import command
from tests.manual import ROOT, commands
from tests.pictured_shop import MARKUP
from tests.streams import make_task, write_task

WRONG = [0, 13, 26, 39, 52, 65, 78, 91, 104, 117]


@pytest.fixture(scope="module")
def spoiled(pictured_shop, tmp_path_factory):
    """The stream as it is after learning: some labels wrong, and some rows gone."""
    table = pictured_shop.table[:-16].copy()
    table.loc[WRONG, "kind"] = table.kind[np.add(WRONG, 1)].tolist()
    return pictured_shop.imported(table, tmp_path_factory.mktemp("spoiled") / "stream")


def files(*folders):
    return {path: path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file()}


def test_wrong_labels_come_first_with_the_right_ones_suggested(pictured_shop, spoiled, tmp_path):
    before = files(pictured_shop.run, spoiled)
    assert command("review", pictured_shop.run, spoiled, "--out", tmp_path / "doubts.csv") == 0
    found, truth = pd.read_csv(tmp_path / "doubts.csv"), pictured_shop.table.loc[WRONG]
    assert list(found) == ["id", "task", "label", "suggestion", "confidence", "text", "image", "brand"]
    assert found.confidence.is_monotonic_decreasing
    first = found[: len(WRONG)].replace("'=tools", "=tools")
    assert dict(zip(first.id, first.suggestion, strict=True)) == dict(zip(truth.sku, truth.kind, strict=True))
    assert files(pictured_shop.run, spoiled) == before


def test_all_rows_keep_the_splits_that_the_run_recorded(pictured_shop, spoiled):
    task = mscgl.load(pictured_shop.run).tasks[0]
    was, now = (
        mscgl.review(pictured_shop.run, stream, task=task, all_rows=True).set_index("id")
        for stream in (pictured_shop.stream, spoiled / task)
    )
    assert (len(was), len(now), set(now.task)) == (120, 112, {task})
    assert was.split.value_counts().to_dict() == {"train": 59, "val": 30, "test": 31}
    assert (now.split == was.split[now.index]).all()
    assert (was.prediction == was.label).all() and (was.suggestion != was.label).all()


def test_the_page_shows_pictures_and_keeps_text_as_text(pictured_shop, spoiled, tmp_path, visit):
    found = mscgl.review(pictured_shop.run, spoiled, tmp_path / "doubts.html")
    page = visit(tmp_path / "doubts.html")
    assert page.execute_script("return [...document.images].map(one => one.naturalWidth)") == [16] * len(
        found
    )
    text = page.find_element("tag name", "tbody").text
    assert all(part in text for part in (pictured_shop.table.title[0], "brand: brand0", MARKUP))


@pytest.mark.parametrize("stacked", [10_000, 40], ids=["whole", "folded"])
def test_no_row_is_judged_by_a_model_that_saw_its_label(tmp_path, monkeypatch, stacked):
    """With labels that mean nothing, a model that had seen them would repeat them."""
    monkeypatch.setattr(out_of_fold, "_FEWEST_STACKED", stacked)
    monkeypatch.setattr(out_of_fold, "_MOST_STACKED", stacked)
    task = make_task(tmp_path, nodes=200, classes=4, widths={"text": 300}).training
    labels = np.random.default_rng(0).integers(4, size=200)
    train, val = (Labelled(part.nodes, labels[part.nodes]) for part in (task.train, task.val))
    members = {name: MEMBERS[name] for name in ("features", "linear", "links", "labels")}
    rows = Labelled(np.arange(200), labels)
    verdicts = reviewing.judge(replace(task, train=train, val=val), members, rows)
    assert np.mean(verdicts.predicted == labels) < 0.4
    assert verdicts.probability.all(), "a row was left without a verdict"
    assert verdicts.probability.mean() < 0.4
    seen = members["linear"](members["linear"].fit(task, [], rows).weights)
    assert (
        np.mean(
            centred_logits(seen.decision_function(GraphContext(task.graph), rows.nodes))[0].argmax(1)
            == labels
        )
        > 0.6
    )


def test_a_label_that_only_a_test_row_has_is_listed(tmp_path):
    task = make_task(tmp_path, signal=8).training
    rows = task.train + task.val + Labelled(task.tested[:1], np.array([-1]))
    verdicts = reviewing.judge(task, {"linear": MEMBERS["linear"]}, rows)
    odd = rows.labels < 0
    assert verdicts.suggested[odd] == verdicts.predicted[odd] == task.tested[0] % 2


def test_a_run_of_the_first_release_is_reviewed(tmp_path):
    run = shutil.copytree(ROOT / "tests/store/format_1/run", tmp_path / "run")
    card = mscgl.load(run).store.manifest().tasks[0].card
    widths = {name: one.width for name, one in card.inputs.items()}
    folder = write_task(tmp_path / card.name, classes=card.classes, widths=widths)
    assert len(mscgl.review(run, folder, all_rows=True)) == 80


def test_bad_requests_are_refused(pictured_shop, tmp_path):
    run, stream = pictured_shop.run, pictured_shop.stream
    nodes = next(stream.glob("*/nodes.csv"))
    for out in (run / "report.html", run / "config.yaml", nodes, stream / "recipe.json", stream):
        with pytest.raises(mscgl.InputError, match="cannot write"):
            mscgl.review(run, stream, out)
    with pytest.raises(mscgl.InputError, match="no task 'toys'"):
        mscgl.review(run, stream, task="toys")
    with pytest.raises(mscgl.InputError, match="the stream has 'toys'"):
        mscgl.review(run, write_task(tmp_path / "toys"))


def test_the_guides_commands_run(pictured_shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in (pictured_shop.run, pictured_shop.stream):
        shutil.copytree(folder, folder.name)
    pictured_shop.table.drop(columns=["kind", "photo"])[:8].to_csv("new.csv", index=False)
    for arguments in [*commands("docs/guide/reviewing.md"), *commands("docs/reference/report.md")]:
        assert command(*arguments) == 0, arguments
    assert {"why_words", "why_columns", "why_neighbours", "similar"} <= set(pd.read_csv("answers.csv"))
