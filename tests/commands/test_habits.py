"""The figures and the promised precision, through a shop's ordinary habits."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import mscgl
from tests.commands.cli import command
from tests.noisy_shop import SIZES, answers, in_sizes, learn, rates, titles
from tests.shops import store_bytes

OLD, NEW = titles(1600, 0), titles(6000, 1)
WEEKS = [titles(400, 2 + week) for week in range(6)]
KEPT = 94.5


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    return learn(tmp_path_factory.mktemp("habits"), OLD)


@pytest.fixture
def run(learned, tmp_path):
    return mscgl.load(shutil.copytree(learned.folder, tmp_path / "run"))


@pytest.fixture(scope="module")
def before(learned):
    accuracy, accepted, precision = found = rates(learned, NEW)
    assert (70 < accuracy < 90, 30 < accepted < 80, precision >= KEPT) == (True, True, True)
    return found


def is_within_its_interval(run, accuracy):
    low, high = run.results.measurements[0].interval
    return low < accuracy < high and high - low < 20


def test_sizes_flatter_no_figure(tmp_path):
    run = learn(tmp_path, in_sizes(OLD[:800]))
    accuracy, accepted, precision = rates(run, in_sizes(NEW[:2000]))
    assert is_within_its_interval(run, accuracy)
    assert abs(run.results.validation_accuracy[0] - accuracy) < 8
    assert (accepted > 20, precision >= KEPT) == (True, True)


def test_a_group_column_holds_out_what_no_text_shows_to_belong_together(tmp_path):
    table = pd.concat(
        [
            OLD[:600].assign(
                id=OLD["id"][:600] + f"-{at}",
                product=OLD["id"][:600],
                text=OLD["text"][:600] + " " + NEW["text"][600 * at :][:600].str.split().str[-1].values,
            )
            for at in range(3)
        ]
    )
    apart, together = (learn(tmp_path / str(name), table, group=name) for name in (None, "product"))
    assert is_within_its_interval(together, rates(together, NEW)[0])
    assert apart.results.ap > together.results.ap + 10


def test_sizes_that_come_by_update_are_no_evidence(run, before):
    figures = run.results.measurements
    (done,) = run.update(in_sizes(OLD), sample=True)
    assert (done.added, done.accuracy, done.sampled) == (4 * len(OLD), None, 0)
    assert run.results.measurements == figures
    np.testing.assert_allclose(rates(run, NEW), before, atol=1.5)


@pytest.mark.parametrize("sizes", [[""], SIZES])
def test_review_finds_wrong_labels_that_every_size_has(tmp_path, sizes):
    rows = OLD[:800].copy()
    rows.loc[:39, "label"] = rows["label"][:40].map(lambda label: f"c{(int(label[1]) + 4) % 8}")
    doubts = mscgl.review(learn(tmp_path, in_sizes(rows, sizes)).folder, tmp_path / "stream")
    products = doubts["id"].str.extract(r"^([\d-]*\d)")[0].drop_duplicates()
    assert products[:40].isin(rows["id"][:40]).sum() >= 24


def test_a_long_tail_is_tested_and_its_unseen_classes_are_stated(tmp_path):
    shares = 1 / np.arange(1, 401)
    run, new = learn(tmp_path, titles(600, 0, shares, telling=0.8)), titles(2000, 1, shares, telling=0.8)
    unseen = 100 - 100 * new["label"].isin(run.store.manifest().task("shop").card.classes).mean()
    assert is_within_its_interval(run, rates(run, new)[0])
    assert unseen > 10
    assert run.results.measurements[0].unseen == pytest.approx(unseen, abs=7)
    assert "in classes not yet seen" in (run.folder / "report.html").read_text()


def test_mistakes_alone_do_not_lower_acceptance_or_move_a_figure(run, before):
    figures = run.results.measurements
    for week in WEEKS:
        assert not run.update(week[~answers(run, week)["right"]])[0].notes
    _, accepted, precision = rates(run, NEW)
    assert (accepted >= before[1] - 1, precision >= KEPT) == (True, True)
    assert run.results.measurements == figures


def test_our_own_answers_sent_back_do_not_lower_the_precision(run, before):
    export = OLD
    for week in WEEKS:
        found = answers(run, week)
        export = pd.concat(
            [export, week.assign(label=found["prediction"].where(found["accepted"], week["label"]))]
        )
        run.update(export)
    _, accepted, precision = rates(run, NEW)
    assert (accepted >= before[1] - 1, precision >= KEPT) == (True, True)


def test_our_own_answers_are_no_sample_even_if_called_one(run):
    found = answers(run, week := pd.concat(WEEKS, ignore_index=True))
    (done,) = run.update(
        week.assign(label=found["prediction"].where(found["accepted"], week["label"])), sample=True
    )
    assert (done.sampled, "no fair sample" in done.notes[0]) == (0, True)


def test_one_class_alone_takes_no_rows_from_the_others(run, before):
    for week in range(4):
        rows = titles(3000, 20 + week)
        run.update(rows[rows["label"] == "c3"])
    accuracy, _, precision = rates(run, NEW)
    assert (accuracy > before[0] - 3, precision >= KEPT) == (True, True)


@pytest.mark.parametrize("sample", [False, True])
def test_very_many_good_rows_do_not_lower_acceptance(run, before, sample):
    run.update(titles(25_000, 30), sample=sample)
    accuracy, accepted, precision = rates(run, NEW)
    assert (accuracy > before[0], accepted >= before[1], precision >= KEPT) == (True, True, True)


@pytest.mark.parametrize(
    ("rows", "lag"), [(WEEKS[0], 1), (OLD[:400], -1), (OLD, 1)], ids=["new", "learned", "all"]
)
def test_shifted_labels_are_refused_and_if_forced_can_be_put_right(run, before, rows, lag):
    shifted, files = rows.assign(label=np.roll(rows["label"], lag)), store_bytes(run)
    with pytest.raises(mscgl.InputError, match=f"shifted by 1 row.*{'below' if lag > 0 else 'above'}"):
        run.update(shifted)
    assert store_bytes(run) == files
    run.update(shifted, force=True)
    assert rates(run, NEW)[0] < before[0] - 1
    run.update(rows)
    accuracy, accepted, precision = rates(run, NEW)
    assert (accuracy > before[0] - 1, accepted > before[1] - 5, precision >= KEPT) == (True, True, True)


def test_a_shift_of_a_few_rows_or_of_a_files_end_is_refused_too(run):
    end = WEEKS[0].assign(label=[*WEEKS[0]["label"][:350], *WEEKS[0]["label"][349:-1]])
    for rows in (end, WEEKS[1][:20].assign(label=np.roll(WEEKS[1]["label"][:20], 1))):
        with pytest.raises(mscgl.InputError, match="shifted"):
            run.update(rows)


@pytest.mark.parametrize("order", ["id", "label", "text"])
def test_true_corrections_are_never_refused(run, order):
    mistakes, moved = (
        NEW[~answers(run, NEW)["right"]],
        OLD[OLD["label"] < "c3"].replace({"c0": "c1", "c1": "c2", "c2": "c0"}),
    )
    for rows in (mistakes, mistakes[:12], moved):
        (done,) = run.update(rows.sort_values(order), dry_run=True)
        assert done.added + done.corrected == len(rows)


def test_the_precision_is_kept_when_the_task_is_chosen_among_unequal_ones(tmp_path):
    def shop(seed, factor):
        parts = {
            "large": titles(1500 * factor, seed),
            "small": titles(150 * factor, seed, (1,) * 3, 8),
            "alike": titles(500 * factor, seed, (1,) * 4, 11, 0.3),
        }
        return pd.concat([rows.assign(task=name) for name, rows in parts.items()], ignore_index=True)

    _, accepted, precision = rates(learn(tmp_path, shop(0, 1)), shop(1, 3), any_task=True)
    assert (accepted > 20, precision >= KEPT) == (True, True)


@pytest.fixture(scope="module")
def imbalanced(tmp_path_factory):
    rows = titles(3000, 0, (1, 1), telling=0.3)
    rows = pd.concat([rows[rows["label"] == label][:size] for label, size in {"c0": 600, "c1": 20}.items()])
    other = titles(100, 0, (1, 1), 2, 1).assign(task="other")
    return learn(tmp_path_factory.mktemp("imbalanced"), pd.concat([rows.assign(task="shop"), other]))


def test_a_rare_class_is_not_swallowed_and_the_report_gives_its_share(imbalanced):
    new = titles(2000, 1, (1, 1), telling=0.3).assign(task="shop")
    found = answers(imbalanced, new)
    assert (found["accepted"] & ~found["right"])[new["label"] == "c1"].mean() < 0.5
    assert found["accepted"][new["label"] == "c0"].mean() > 0.3
    assert "Misfiled" in (imbalanced.folder / "report.html").read_text()


def test_a_chosen_task_decides_as_a_named_one(imbalanced):
    new = titles(2000, 1, (1, 1), telling=0.3).assign(task="shop")
    named, chosen = answers(imbalanced, new), answers(imbalanced, new, any_task=True)
    lifted = (named["confidence"] < 0.5) & (chosen["task"] == "shop")
    assert lifted.sum() > 50
    assert chosen["prediction"][lifted].tolist() == named["prediction"][lifted].tolist()


def drifted(rows, seed):
    """A third of two classes' rows now belong to each other."""
    table = titles(rows, seed)
    swapped = table["label"].replace({"c0": "c4", "c4": "c0", "c1": "c5", "c5": "c1"})
    return table.assign(label=swapped.where(table.index % 3 == 0, table["label"]))


def test_a_sample_moves_the_threshold_and_the_figures_and_undo_moves_them_back(run):
    later, first = drifted(4000, 41), run.results
    assert rates(run, later)[2] < 85
    (done,) = run.update(drifted(600, 40), sample=True)
    accuracy, accepted, precision = rates(run, later)
    assert (done.sampled, run.results.measured_on) == (600, ["samples"])
    assert is_within_its_interval(run, accuracy)
    assert json.loads((run.folder / "results.json").read_text())["ap"] < first.ap - 5
    assert not accepted or precision > 92
    run.undo()
    assert run.results == first


@pytest.mark.parametrize("returned", ["all", "held", "mistakes"])
def test_an_audit_is_a_fair_sample_unless_only_its_mistakes_come_back(run, returned):
    week = drifted(3000, 40)
    plain, found = answers(run, week), answers(run, week, audit=0.2)
    assert (found["accepted"] | found["audit"]).equals(plain["accepted"])
    assert found["audit"].sum() == pytest.approx(0.2 * plain["accepted"].sum(), rel=0.2)
    back = {"all": ~found["accepted"], "held": found["audit"], "mistakes": found["audit"] & ~found["right"]}
    (done,) = run.update(week[back[returned]])
    expected = {"all": 600, "held": found["audit"].sum(), "mistakes": 0}[returned]
    assert done.sampled == pytest.approx(expected, rel=0.15)
    assert run.results.measured_on == ["samples" if returned == "all" else "test"]
    if expected:
        _, accepted, precision = rates(run, drifted(4000, 41))
        assert not accepted or precision > 92


def test_a_sample_makes_a_changed_catalogue_familiar(run):
    def changed(seed):
        rows = titles(1000, seed)
        codes = np.random.default_rng(seed).choice(list("qwxyjch0123456789абвгдеж"), (1000, 60))
        return rows.assign(text=rows["text"] + " " + ["".join(code) for code in codes])

    run.update(changed(50))
    without = answers(run, changed(51))["unfamiliar"].mean()
    run.undo()
    run.update(changed(50), sample=True)
    assert answers(run, changed(51))["unfamiliar"].mean() < min(0.05, without / 3)


def test_an_audit_needs_accept(run, tmp_path, capfd):
    NEW[:50].to_csv(tmp_path / "new.csv", index=False)
    assert (
        command("predict", run.folder, tmp_path / "new.csv", "--out", tmp_path / "p.csv", "--audit", "0.1")
        == 2
    )
    assert "needs --accept" in capfd.readouterr().err
