import json
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mscgl
from mscgl.pipeline.method_runs import MethodRun
from mscgl.reporting.charts import Axis
from mscgl.reporting.classes import Breakdown
from mscgl.runs.comparison import Comparison
from mscgl.runs.results import Ledger
from mscgl.trainers.metrics import measure
from tests.learning import learn_inline, measured
from tests.manual import ROOT
from tests.pictured_shop import KINDS, products
from tests.streams import make_task

MARKUP = "<script>alert(1)<script>"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(path.read_text())
        assert not self.tags & {"link", "img", "iframe"}
        assert not self.attributes & {"src", "onload"}
        assert path.read_text().count("<script") == 1

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= dict(attributes).keys()

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    names = ['"><img src=x onload=x>', "second"]
    tasks = [
        make_task(folder / name, classes=[MARKUP, "=1+1", "-1"], widths={"<b>x": 9}, nodes=90)
        for name in names
    ]
    for task in tasks:
        store = learn_inline(folder / "run", [task], {"search.trials": 2})
        Ledger(folder / "run").measure(store, {task.training.name: lambda task=task: task}, 2**33)
    return folder, store, tasks


def test_a_runs_report_has_its_figures_and_keeps_users_text_as_text(learned):
    folder, store, tasks = learned
    page, result = Page(mscgl.report(folder / "run")), measured(store, tasks[1])
    for part in (
        MARKUP,
        tasks[0].training.name,
        "<b>x",
        f"{store.manifest().stored_parameters:,}",
        "2 architectures",
    ):
        assert part in page.text
    assert f"{result.balanced_accuracy:.1f}%" in page.text
    assert f"{result.calibration_error:.1f} points" in page.text


def test_a_formula_is_escaped_in_the_file_and_untouched_in_python(learned):
    folder = learned[0]
    table = mscgl.predict(folder / "run", folder / "second", out=folder / "out.csv")
    assert set(table["prediction"]) == {MARKUP, "=1+1", "-1"}
    assert {line.split(",")[1] for line in (folder / "out.csv").read_text().splitlines()[1:]} == {
        MARKUP,
        "'=1+1",
        "-1",
    }


def test_a_comparisons_report_has_each_method(tmp_path):
    def run(seed, accuracy):
        sizes = {"stored_parameters": [1, 2], "dense_parameters": [], "architectures": [], "trials": []}
        return MethodRun(seed=seed, accuracy=accuracy, validation=accuracy, cpu_seconds=1, **sizes)

    runs = {
        "ewc": [run(0, [[90], [70, 80]]), run(1, [[90], [74, 80]])],
        "joint": [run(0, [[None], [88, 84]])],
    }
    Comparison.of(["a", "b"], [0, 1], runs).write(tmp_path, "results")
    assert all(part in Page(mscgl.report(tmp_path)).text for part in ("ewc", "76.0 ± 1.4", "joint", "86.0"))


def test_a_cross_validations_report_pools_its_folds(tmp_path):
    (tmp_path / "folds").mkdir()
    (tmp_path / "results.json").write_text(json.dumps({"classes": {"graph": [MARKUP, "b"]}}))
    for fold, wrong in [(1, 0), (2, 5)]:
        curves = [{"member": 1, "epoch": epoch, "graph_loss": 1 / epoch} for epoch in (1, 2)]
        confusion = {"graph": [[5 - wrong, wrong], [0, 5]]}
        record = {"fold": fold, "graph_accuracy": 100 - 10 * wrong, "confusion": confusion, "curves": curves}
        (tmp_path / "folds" / f"fold-{fold}.json").write_text(json.dumps(record))
    assert all(
        part in Page(mscgl.report(tmp_path)).text for part in (MARKUP, "75.0 ± 35.4", "66.7", "Training loss")
    )


def test_a_folder_without_results_is_refused(tmp_path):
    with pytest.raises(mscgl.InputError, match="holds no results"):
        mscgl.report(tmp_path)


@given(st.lists(st.integers(-(10**9), 10**9).map(lambda value: value / 1000), min_size=1, max_size=5))
def test_an_axis_covers_its_values_with_a_few_ticks(values):
    axis = Axis.covering("", values)
    assert 2 <= len(axis.ticks) <= 8
    assert all(-1e-6 <= axis.share(value) <= 1 + 1e-6 for value in values)


def test_a_class_that_is_never_predicted_has_no_precision():
    breakdown = Breakdown.of(["a", "b"], [(0, 0, 3), (1, 0, 1)], accepted=[(0, 0, 3), (1, 0, 1)])
    assert breakdown.rows == [("b", 1, 0, None, 0, 100, 100), ("a", 3, 4, 75, 100, 100, 0)]
    assert breakdown.pairs == [("b", "a", 1, 100)]


def test_merged_classes_are_no_longer_confused():
    breakdown = Breakdown.of(["a", "a", "b"], [(0, 1, 2), (1, 1, 1), (2, 1, 1)])
    assert (breakdown.errors, breakdown.rows[1][:5]) == (1, ("a", 3, 4, 75, 100))


def cells(browser, table):
    script = "return [...document.querySelector(arguments[0]).tBodies[0].rows]"
    return browser.execute_script(f"{script}.map(row => [...row.cells].map(cell => cell.innerText))", table)


def test_a_shops_report_in_a_browser(pictured_shop, visit):
    results, page = mscgl.load(pictured_shop.run).results, visit(pictured_shop.run / "report.html")
    name, classes, tested, accuracy, tfidf, *_ = cells(page, "#tasks")[0]
    assert (name, classes, tested) == (results.tasks[0], "4", "31")
    assert (accuracy, tfidf) == (f"{results.accuracy[0][0]:.1f}", f"{results.tfidf_accuracy[0]:.1f}")
    assert {row[0]: row[1] for row in cells(page, ".classes")} == dict.fromkeys(KINDS, "30")
    assert {row[0] for row in cells(page, ".members")} >= {"words", "features", "labels"}
    assert "Precision against coverage" in page.find_element("id", "task-1").text
    assert not page.find_elements("tag name", "img")


def test_no_row_of_the_users_is_in_the_run_folder(pictured_shop):
    everything = b"".join(path.read_bytes() for path in pictured_shop.run.rglob("*") if path.is_file())
    assert not any(
        cell.encode() in everything for cell in [*pictured_shop.table.sku, *pictured_shop.table.title]
    )


def test_updates_and_merges_show_and_mark_the_test_figures_as_old(pictured_shop, tmp_path):
    run = shutil.copytree(pictured_shop.run, tmp_path / "run")
    assert "has changed since" not in Page(mscgl.report(run)).text
    for seed in (1, 2):
        mscgl.update(run, products(16, seed).drop(columns="photo"), sample=True)
    mscgl.relabel(run, mscgl.load(run).tasks[0], "water", "fruit")
    text = " ".join(Page(mscgl.report(run)).text.split())
    for part in (
        "has changed since",
        "2 updates",
        "new rows in fair samples",
        "Each of the 3 classes",
        "all so far",
    ):
        assert part in text


def test_five_thousand_classes_are_all_there_small_and_sortable(pictured_shop, tmp_path, visit):
    run, random = shutil.copytree(pictured_shop.run, tmp_path / "run"), np.random.default_rng(0)
    names, true = [f"kind {number}" for number in range(5000)], random.integers(5000, size=30_000)
    predicted = np.where(random.random(30_000) < 0.7, true, random.integers(5000, size=30_000))
    found = measure(names, predicted, random.random(30_000), [names[one] for one in true])
    held = json.loads((run / "measurements.json").read_text())
    held["latest"]["1"] = found.model_dump(mode="json")
    (run / "measurements.json").write_text(json.dumps(held))

    page = visit(path := mscgl.report(run))
    assert path.stat().st_size < 400_000
    pairs = len({(a, b) for a, b in zip(true, predicted, strict=True) if a != b})
    assert f"These 50 of {pairs:,} pairs" in path.read_text()
    recall = page.find_element("xpath", "//button[.='Recall']")
    for descending in (False, True):
        recall.click()
        shown = [row[-1] for row in cells(page, ".classes")]
        numbers = [float(cell) for cell in shown if cell != "-"]
        assert numbers == sorted(numbers, reverse=descending)
        assert (len(shown), shown[-1]) == (5004, "-")


def test_a_run_of_the_first_release_has_a_report(tmp_path, visit):
    run = shutil.copytree(ROOT / "tests/store/format_1/run", tmp_path / "run")
    page = visit(mscgl.report(run))
    page.find_element("tag name", "summary").click()
    assert mscgl.load(run).results.architectures[0] in page.find_element("id", "task-1").text
