"""`compare`, `tune` and the studies, as a user runs them."""

import csv
import json
import math
import shutil
from functools import partial
from statistics import fmean, stdev

import pytest
import torch
import yaml
from markdown_it import MarkdownIt

import mscgl
from benchmarks import studies
from mscgl.base.configuration import flatten
from mscgl.base.errors import InputError, MscglError
from mscgl.base.terminal import Terminal
from mscgl.cli import main
from mscgl.pipeline.coefficients import StreamObjective, coefficient_space
from mscgl.pipeline.method_runs import MethodRun
from mscgl.pipeline.methods import MethodJob
from mscgl.runs.comparison import Comparison, markdown_table
from mscgl.runs.experiments import Experiment, Variant
from mscgl.runs.settings import run_settings
from tests.manual import blocks, commands
from tests.shops import products
from tests.streams import write_encoders, write_stream


@pytest.fixture(scope="module")
def stream(tmp_path_factory):
    return write_stream(tmp_path_factory.mktemp("stream"), 2, split=False, signal=1)


@pytest.fixture(scope="module")
def config(tmp_path_factory, small):
    path = tmp_path_factory.mktemp("config") / "small.yaml"
    path.write_text(yaml.safe_dump(small))
    return path


@pytest.fixture(scope="module")
def compared(stream, config, tmp_path_factory):
    out = tmp_path_factory.mktemp("compared")
    mscgl.compare(stream, out, methods="mscgl, EWC", seeds=2, config=config, address="none", quiet=True)
    return out


def command(*arguments):
    with pytest.raises(SystemExit) as ended:
        main(list(map(str, arguments)))
    return ended.value.code


def test_compare_reports_means_and_spreads_and_reuses_its_runs(compared, stream, config, capsys):
    before = json.loads((compared / "results.json").read_text())
    assert (before["tasks"], list(before["methods"])) == (["1-task", "2-task"], ["mscgl", "ewc"])
    ewc = before["methods"]["ewc"]
    each = [fmean(run["accuracy"][-1]) for run in ewc["runs"]]
    assert ewc["ap"] == pytest.approx({"mean": fmean(each), "std": stdev(each)})
    assert before["methods"]["mscgl"]["af"] == {"mean": 0, "std": 0}
    cell = f"{fmean(each):.1f} ± {stdev(each):.1f}"
    assert f"| ewc | {cell} |" in (compared / "results.md").read_text()
    assert "ewc" in (compared / "report.html").read_text()

    options = ["--methods", "mscgl,ewc", "--seeds", 2, "--config", config, "--set", "baselines.mas.weight=7"]
    assert command("compare", stream, "--out", compared, *options) == 0
    shown = capsys.readouterr().out
    assert "0 runs to do" in shown and cell in shown
    assert json.loads((compared / "results.json").read_text()) == before


def test_a_failed_run_is_named_and_the_others_are_kept(compared, stream, config, tmp_path):
    wild = {"baselines.lwf.temperature": 1e-45}
    with pytest.raises(MscglError, match="lwf, seed 1: crashed: FloatingPointError"):
        mscgl.compare(
            stream,
            compared,
            methods=["lwf", "ewc"],
            seed=1,
            seeds=2,
            config=config,
            settings=wild,
            address="none",
        )
    results = json.loads((compared / "results.json").read_text())
    assert [run["seed"] for run in results["methods"]["ewc"]["runs"]] == [1, 2]
    mscgl.compare(stream, compared, methods="mscgl,ewc", seeds=2, config=config, quiet=True)


def test_records_are_never_mixed_with_those_of_other_settings_or_data(compared, stream, config, tmp_path):
    with pytest.raises(InputError, match=r"baselines\.ewc\.weight was .* and is now 5"):
        mscgl.compare(stream, compared, methods="ewc", config=config, settings={"baselines.ewc.weight": 5})
    with pytest.raises(InputError, match="another stream, which differs in 2-task"):
        mscgl.compare(stream / "1-task", compared, methods="ewc", config=config)
    with pytest.raises(InputError, match="holds other files"):
        mscgl.learn(stream, compared, config=config)


def test_tune_resumes_and_its_best_yaml_gives_learn_what_compare_measures(stream, config, tmp_path):
    options = {"config": config, "settings": {"training.dropout": 0.2}, "address": "none", "quiet": True}
    mscgl.tune(stream, tmp_path / "tuned", trials=1, **options)
    first = (tmp_path / "tuned/trials.csv").read_text()
    best = mscgl.tune(stream, tmp_path / "tuned", trials=3, size_cost=0.25, **options)
    table = (tmp_path / "tuned/trials.csv").read_text()
    rows = list(csv.DictReader(table.splitlines()))
    assert table.startswith(first) and len(rows) == 3 and "training.dropout" not in rows[0]
    settings, scores = run_settings(config=best), [float(row["score"]) for row in rows]
    assert max(scores) - scores[0] <= float(rows[0]["standard_error"]) + 1e-6
    assert settings.training.learning_rate == run_settings(config=config).training.learning_rate
    assert settings.training.refit and (settings.training.dropout, settings.search.trials) == (0.2, 2)

    learned = mscgl.learn(stream, tmp_path / "run", config=best, address="none", quiet=True).results
    splits = Experiment(stream, tmp_path, settings, [0]).encoded(map, Terminal(quiet=True), test=True)
    inline = MethodJob("mscgl", settings, settings.baselines, lambda: splits)(torch.device("cpu"))
    assert (inline.accuracy, inline.architectures) == (learned.accuracy, learned.architectures)
    for without, with_test_rows in zip(inline.stored_parameters, learned.stored_parameters, strict=True):
        assert without <= with_test_rows < 1.25 * without


def test_tune_ends_where_no_network_counts_and_recommends_nothing(worded, tmp_path, capsys):
    words, settings = worded
    settings = settings | {"members": ["words"]}
    best = mscgl.tune(words, tmp_path, trials=5, settings=settings, address="none")
    assert len((tmp_path / "trials.csv").read_text().splitlines()) == 2
    assert "no setting has an effect" in capsys.readouterr().out
    assert run_settings(config=best).training == run_settings(settings=settings).training


def test_all_passes_over_what_a_stream_cannot_feed_and_a_named_method_is_refused(
    worded, stream, tmp_path, capsys
):
    words, settings = worded
    options = {"seeds": 1, "settings": settings | {"encoders.text": "none"}, "address": "none"}
    assert list(mscgl.compare(words, tmp_path / "all", **options).methods) == ["mscgl", "tfidf"]
    assert "ewc cannot run: 1-task has no features" in capsys.readouterr().out
    with pytest.raises(InputError, match="tfidf cannot run: 1-task has no text"):
        mscgl.compare(stream, tmp_path / "one", methods="linear,tfidf")


def test_a_task_is_encoded_as_its_import_said_unless_the_command_says_otherwise(tmp_path):
    encoder, options = write_encoders(tmp_path)["text"], {"methods": "linear", "seeds": 1, "address": "none"}
    roles = {"id": "sku", "label": "kind", "text": "title", "settings": {"encoders.text": "none"}}
    shop = mscgl.import_table(products(8), tmp_path / "shop", **roles).stream
    with pytest.raises(InputError, match="has no features"):
        mscgl.compare(shop, tmp_path / "out", **options)
    assert mscgl.compare(shop, tmp_path / "out", settings={"encoders.text": encoder}, **options).methods


def test_any_task_is_refused_where_it_cannot_be_measured(stream, tmp_path):
    with pytest.raises(InputError, match=r"mscgl cannot run: .* no summary"):
        mscgl.compare(stream, tmp_path / "out", methods="mscgl", any_task=True, preset="paper")
    unlike = write_stream(tmp_path / "unlike", [{}, {"widths": {"text": 3}}])
    with pytest.raises(InputError, match="2-task has other modalities or widths than 1-task"):
        mscgl.compare(unlike, tmp_path / "out", any_task=True)


@pytest.mark.ray
def test_the_manuals_examples_run(worded, tmp_path, monkeypatch, local_ray):
    """Each on one task, with small settings, and with no more seeds or trials than it needs."""
    words, settings = worded
    shutil.copytree(words / "1-task", tmp_path / "shop" / "1-task")
    monkeypatch.chdir(tmp_path)
    small = flatten(settings | {"baselines.epochs": 1, "training.epochs": 1, "search.trials": 1})
    del small["baselines.ewc.weight"]  # which is tuned
    cuts = [part for key, value in small.items() for part in ("--set", f"{key}={value}")]
    fewer = {"compare": ["--seeds", 1], "tune": ["--trials", 1], "learn": []}
    for verb, *rest in commands("docs/guide/comparing.md"):
        where = ["--workers", 1] if "compared-tuned" in rest else ["--address", "none"]
        assert command(verb, *rest, *cuts, *fewer[verb], *where) == 0
    assert json.loads((tmp_path / "compared/results.json").read_text())["any_task"]
    assert {"tfidf", "mscgl", "mscgl-any-task"} <= {
        path.name for path in (tmp_path / "compared/records").iterdir()
    }
    monkeypatch.setattr(mscgl, "compare", partial(mscgl.compare, settings=small, address="none", quiet=True))
    names = {"mscgl": mscgl}
    exec(blocks("docs/guide/comparing.md", "python")[0], names)
    assert list(names["comparison"].methods) == ["mscgl", "tfidf"]


def test_each_seed_has_its_own_split_and_tuning_gets_no_test_node(stream, tmp_path):
    splits = Experiment(stream, tmp_path, run_settings(), [0, 1]).encoded(
        map, Terminal(quiet=True), test=False
    )
    one, other = splits[0][0], splits[1][0]
    assert one.training.graph is other.training.graph
    assert one.training.val.nodes.tolist() != other.training.val.nodes.tolist()
    assert (len(one.test_nodes), one.test_labels) == (0, ())


@pytest.mark.parametrize(
    ("method", "parameters"), [("mscgl", {"store.rows": 2}), ("gem", {"baselines.gem.nodes": 3})]
)
def test_the_objective_is_held_out_validation_ap_less_the_cost_of_size(method, parameters, tasks, small):
    def job(further):
        settings = run_settings(settings=small | further)
        return MethodJob(method, settings, settings.baselines, lambda: {0: tasks})

    *scores, outcome = StreamObjective(job({}), size_cost=2)(parameters, torch.device("cpu"))
    run = job(parameters | {"training.refit": False})(torch.device("cpu"))
    expected = fmean(run.validation[-1]) - 2 * math.log2(run.stored_parameters[-1] / 100_000)
    assert len(scores) == 2 and outcome.score == pytest.approx(expected)


def test_a_setting_that_is_off_fixed_or_unread_is_not_tuned():
    space = coefficient_space("mscgl", run_settings("paper"), fixed={"store.lambda_o"})
    assert list(space) == ["store.lambda_b", "training.learning_rate", "training.dropout"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["compare", "--methods", "ewc,svm"], "there is no baseline 'svm': choose from finetune"),
        (["compare", "--methods", ","], "--methods is empty"),
        (["compare", "--seeds", 0], "--seeds must be 1 or more"),
        (["tune", "--trials", 0], "--trials must be 1 or more"),
        (["tune", "--size-cost", "nan"], "--size-cost must be a number"),
        (["tune", "--method", "linear"], "linear has nothing to tune"),
        (["tune", "--method", "ewc", "--set", "baselines.ewc.weight=3"], "fixed by --set"),
    ],
)
def test_a_mistaken_option_is_a_plain_line_and_writes_nothing(arguments, message, stream, tmp_path, capsys):
    assert command(*arguments, stream, "--out", tmp_path / "out") == 2
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


@pytest.mark.parametrize("verb", ["compare", "tune"])
def test_a_folder_of_other_files_is_left_alone(verb, stream, tmp_path, capsys):
    (tmp_path / "results.json").write_text("mine")
    assert command(verb, stream, "--out", tmp_path) == 2
    assert "holds other files (results.json)" in capsys.readouterr().err
    assert (tmp_path / "results.json").read_text() == "mine"


def test_a_name_stays_text_in_markdown():
    name = "a|b <i>c</i> *d* _e_ [f](g) `h` &amp; \\"
    tokens = MarkdownIt().enable("table").parse(markdown_table(["Task", "AP"], [[name, "1.0"]]))
    cells = [[(child.type, child.content) for child in token.children] for token in tokens if token.children]
    assert cells[2:] == [[("text", name)], [("text", "1.0")]]


def test_every_study_has_valid_settings_and_a_name_means_one_thing():
    meanings = {}
    for study, rows in studies.STUDIES.items():
        for name, row in rows.items():
            meaning = row.method, run_settings(settings=flatten(row.settings))
            assert meanings.setdefault((study == "long", name), meaning) == meaning


def summarised(**runs):
    """A comparison of one run for each name, of two tasks."""
    blank = {
        "seed": 0,
        "accuracy": [[None], [None, None]],
        "cpu_seconds": 1,
        "architectures": [],
        "trials": [],
    }
    blank |= {"stored_parameters": [500, 520], "dense_parameters": [1000, 200], "validation": [[0], [0, 0]]}
    blank |= {"network_parameters": [300, 310], "dense_networks": [800, 100]}
    return Comparison.of(["a", "b"], [0], {name: [MethodRun(**blank | own)] for name, own in runs.items()})


def test_a_later_tasks_cost_is_what_it_adds_over_its_own_dense_size():
    assert "mscgl: a later network stores 10.0% of its dense size." in summarised(mscgl={}).notes()


def test_the_search_table_has_the_best_trial_the_later_half_and_the_winner():
    run = {"trials": [[90, 10, None, 20, 40], [50, 70]], "validation": [[60], [None, 62]]}
    assert studies.search_table(summarised(random=run)).endswith("| random | 80.00 | 50.00 | 61.00 |")


def test_each_baseline_gets_the_coefficients_with_the_best_validation_ap():
    scores = {"ewc-weight=100": 50, "ewc-weight=10000": 70, "ewc-weight=1e+06": 60, "gem-margin=0": 40}
    comparison = summarised(**{name: {"validation": [[99], [ap, ap]]} for name, ap in scores.items()})
    assert studies.best_coefficients(comparison) == {"baselines.ewc.weight": 1e4, "baselines.gem.margin": 0}


def test_the_long_stream_keeps_each_nodes_features_label_and_split(tmp_path):
    folder = write_stream(tmp_path / "eras", 2, classes=list("abcde"), nodes=100)
    source = Experiment(folder, tmp_path, run_settings(), [0])
    cut = Experiment(studies.cut_into_pairs(source, tmp_path / "pairs"), tmp_path, run_settings(), [0]).tasks
    assert [task.split.classes for task in cut] == [("a", "b"), ("c", "d")] * 2
    whole, part = source.tasks[1], cut[3]
    rows = [whole.ids.index(name) for name in part.ids]
    assert (part.ready["text"] == whole.ready["text"][rows]).all()
    tested = dict(zip(whole.split.test_nodes, whole.split.test_labels, strict=True))
    assert tuple(tested[rows[node]] for node in part.split.test_nodes) == part.split.test_labels
    inside = {(rows.index(u), rows.index(v)) for u, v in whole.edges.T if u in rows and v in rows}
    assert set(map(tuple, part.edges.T)) == inside


def test_a_folder_from_the_first_release_takes_todays_defaults_but_no_other_given_value(stream, tmp_path):
    def pinned(**settings):
        return experiment.pinned("mscgl", Variant("mscgl", run_settings(settings=settings)))

    experiment = Experiment(stream, tmp_path, run_settings(), [0])
    (folder := experiment.records / "mscgl").mkdir(parents=True)
    (folder / "seed-0.json").touch()
    (folder / "config.yaml").write_text("method: mscgl\nsearch: {trials: 24}\nstore: {rows: 16}\n")
    with pytest.raises(mscgl.InputError, match=r"store\.rows was 16 and is now 8"):
        pinned(store={"rows": 8})
    assert pinned() == folder
