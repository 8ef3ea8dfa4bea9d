import json
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mscgl
from mscgl.reporting.charts import Axis, Confusion
from mscgl.runs.comparison import Comparison
from mscgl.runs.results import Ledger
from mscgl.search.objectives.method_runs import MethodRun
from tests.learning import learn_inline, measured
from tests.streams import make_task

MARKUP = "<script>alert(1)<script>"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(path.read_text())
        assert not self.tags & {"script", "link", "img", "iframe"}
        assert not self.attributes & {"src", "href", "onload"}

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
    for count, task in enumerate(tasks, 1):
        store = learn_inline(folder / "run", [task], {"search.trials": 2})
        Ledger(folder / "run").measure(store, dict(zip(names, tasks[:count], strict=False)), 2**33)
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
    assert Confusion.of(["a", "b"], [[3, 0], [1, 0]]).rows == [
        ("a", 3, 75, 100, [3, 0]),
        ("b", 1, None, 0, [1, 0]),
    ]
