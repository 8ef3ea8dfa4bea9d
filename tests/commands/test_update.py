"""`update`, `relabel`, `undo` and `forget`, with the old rows gone."""

import numpy as np
import pandas as pd
import pytest

import mscgl
from tests.commands.cli import command
from tests.learning import TINY
from tests.shops import learn_shop, products, store_bytes
from tests.streams import write_task

OLD, NEW = products(without=["Kettles"]), products(10, seed=1)
KITCHEN, GARDEN = (NEW[NEW["department"] == name] for name in ("Kitchen", "Garden"))


def answers(run, table):
    return run.predict(table, probabilities=True)


MUGS = OLD[OLD["kind"] == "Mugs"]


def test_a_new_class_is_learned_and_nothing_else_is_lost(run, tmp_path, capfd):
    garden = answers(run, GARDEN)
    products(8, seed=2, only=["Kettles", "Mugs"]).to_csv(tmp_path / "week.csv", index=False)
    assert command("update", run.folder, tmp_path / "week.csv") == 0
    shown = capfd.readouterr().out
    assert "Kitchen: 16 rows added, 0 corrected, 0 unchanged; new classes: 'Kettles'" in shown
    assert "before they were taken in: 100.0" in shown
    assert run.predict(KITCHEN)["prediction"].tolist() == KITCHEN["kind"].tolist()
    pd.testing.assert_frame_equal(answers(run, GARDEN), garden, check_exact=True)
    assert (run.predict(NEW, any_task=True)["prediction"] == NEW["kind"]).all()


@pytest.mark.parametrize("dropped", [[], ["sku"]])
def test_the_same_file_twice_and_the_learned_file_again_change_nothing(run, dropped):
    before = store_bytes(run)
    assert [(one.added, one.corrected) for one in run.update(OLD.drop(columns=dropped))] == [(0, 0)] * 2
    assert store_bytes(run) == before
    assert sum(one.added for one in run.update(NEW.drop(columns=dropped))) == len(NEW)
    before = store_bytes(run)
    run.update(NEW.drop(columns=dropped)[::-1])
    assert store_bytes(run) == before


def test_a_correction_moves_a_row_from_its_old_class(run):
    mugs = MUGS
    lattes = mugs[mugs["title"].str.contains("latte")].assign(kind="Glasses")
    sizes = run.store.manifest().task("Kitchen").card.sizes
    (done,) = run.update(lattes)
    assert (done.added, done.corrected, done.accuracy) == (0, len(lattes), None)
    assert run.store.manifest().task("Kitchen").card.sizes == (
        sizes[0],
        sizes[1] - len(lattes),
        sizes[2],
        len(lattes),
    )
    assert (run.predict(lattes)["prediction"] == "Glasses").mean() > 0.8
    assert (run.predict(mugs.drop(lattes.index))["prediction"] == "Mugs").mean() > 0.8


@pytest.mark.parametrize("known", [False, True])
def test_a_row_whose_content_changed_is_only_added_unless_the_old_one_is_known(run, learned_shop, known):
    row = MUGS[:1].assign(title="cast iron skillet", kind="Pans")
    before = run.store.manifest().task("Kitchen").card.sizes
    run.update(row, known=learned_shop / "shop" if known else None)
    assert np.subtract(run.store.manifest().task("Kitchen").card.sizes, before).tolist() == [0, -known, 1]
    assert run.update(row)[0].unchanged == 1


def test_every_label_is_learned_and_can_be_corrected(run):
    assert sum(run.store.manifest().task("Kitchen").card.sizes) == 90
    assert run.results.measurements[1].rows == 22
    (done,) = run.update(MUGS.assign(kind="Pans"))
    assert (done.corrected, done.unchanged) == (30, 0)


def test_rows_that_the_user_marked_test_are_never_learned(tmp_path):
    run = learn_shop(tmp_path, OLD.assign(split=np.where(OLD.index.isin(MUGS.index[:7]), "test", "train")))
    assert sum(run.store.manifest().task("Kitchen").card.sizes) == 83
    with pytest.raises(mscgl.InputError, match="no labelled row"):
        run.update(NEW.assign(split="test"))
    (done,) = run.update(MUGS.assign(kind="Pans"))
    assert (done.corrected, done.unchanged) == (23, 7)
    assert "kept for measuring" in done.notes[0]


def test_a_row_with_no_input_teaches_nothing(run):
    (done,) = run.update(KITCHEN[:3].assign(title="", brand="", price=""))
    assert (done.added, done.unchanged) == (0, 3)
    assert "nothing to learn from: 3" in done.notes[0]


def test_rows_with_no_task_go_by_their_label(run):
    nameless = NEW.drop(columns="department")
    with pytest.raises(mscgl.InputError, match="such as 'Kettles'; give --task"):
        run.update(nameless)
    assert [one.added for one in run.update(nameless[nameless["kind"] != "Kettles"])] == [30, 30]


def test_only_a_fair_sample_says_that_a_relearn_would_pay(run):
    swapped = products(20, seed=3, only=["Mugs", "Pans"]).replace({"Mugs": "Pans", "Pans": "Mugs"})
    assert not run.update(swapped, dry_run=True)[0].notes
    assert (
        "would probably pay: a fair sample of 40 new rows was 0.0% right"
        in run.update(swapped, sample=True)[0].notes[0]
    )


def test_a_rename_changes_only_the_name_and_a_merge_adds_the_probabilities(run):
    before = answers(run, KITCHEN)
    assert command("relabel", run.folder, "Kitchen", "Mugs", "Cups") == 0
    pd.testing.assert_frame_equal(
        answers(run, KITCHEN), before.replace("Mugs", "Cups").rename(columns={"p(Mugs)": "p(Cups)"})
    )
    assert run.relabel("Kitchen", "Cups", "Pans")
    np.testing.assert_allclose(
        answers(run, KITCHEN)["p(Pans)"], before["p(Mugs)"] + before["p(Pans)"], atol=1e-5
    )
    assert run.update(KITCHEN)[0].new_classes == ["Kettles"]
    assert run.predict(KITCHEN)["prediction"].tolist() == KITCHEN["kind"].replace("Mugs", "Pans").tolist()
    with pytest.raises(mscgl.InputError, match="no class 'Knifes'; it has 'Knives'"):
        run.relabel("Kitchen", "Knifes", "Blades")


@pytest.mark.parametrize("change", ["update", "relabel", "forget", "learn"])
def test_undo_restores_every_answer(run, tmp_path, change):
    before = answers(run, NEW)
    if change == "learn":
        learn_shop(tmp_path, products(8, seed=4).replace({"Kitchen": "Cooking", "Garden": "Yard"}))
    else:
        getattr(run, change)(
            *{"update": [NEW], "relabel": ["Garden", "Hoses", "Seeds"], "forget": ["Garden"]}[change]
        )
    assert run.undo().startswith(change)
    assert run.tasks == run.results.tasks == ["Garden", "Kitchen"]
    pd.testing.assert_frame_equal(answers(run, NEW), before, check_exact=True)
    assert command("undo", run.folder) == 2


def test_erasing_leaves_no_file_of_the_task(run, capfd):
    own = {member.file.name for member in run.store.manifest().task("Kitchen").members.values()}
    assert command("forget", run.folder, "Kitchen") == 0
    assert "stay for `undo`" in capfd.readouterr().out
    assert own < store_bytes(run).keys()
    assert command("forget", run.folder, "Kitchen", "--erase") == 0
    assert not own & store_bytes(run).keys()
    assert not [path for path in run.folder.rglob("*.*") if path.is_file() and b"Knives" in path.read_bytes()]


def test_the_run_folder_holds_no_text_or_id_of_a_row(run):
    run.update(NEW)
    content = b"".join(path.read_bytes() for path in run.folder.rglob("*") if path.is_file())
    assert not [
        cell for cell in [*OLD["title"], *OLD["sku"], *NEW["title"], *NEW["sku"]] if cell.encode() in content
    ]


def test_a_row_that_was_only_validated_on_is_not_subtracted(tmp_path):
    run = learn_shop(tmp_path, OLD, settings={"training.refit": False})
    run.update(OLD[OLD["kind"] == "Mugs"].assign(kind="Pans"))
    assert run.store.member("Kitchen", "summary").arrays["sizes"].tolist() == [15, 0, 15 + 23]
    run.update(OLD[OLD["kind"] == "Mugs"])
    assert run.store.member("Kitchen", "summary").arrays["sizes"].tolist() == [15, 23, 15]


def test_one_file_for_two_tasks_does_what_a_file_for_each_does(run):
    run.update(NEW)
    together = answers(run, NEW)
    run.undo()
    for rows in (KITCHEN, GARDEN):
        run.update(rows)
    pd.testing.assert_frame_equal(answers(run, NEW), together, atol=1e-4)


def test_links_and_a_network_that_have_not_met_a_class_do_not_bury_it(tmp_path):
    old, new, unseen = (
        write_task(tmp_path / name, classes=4, nodes=400, degree=8, signal=2.5, split=False, seed=seed)
        for seed, name in enumerate(["task", "new", "unseen"])
    )
    for folder, kept in [(old, ["c0", "c1", "c2"]), (new, ["c3"]), (unseen, [])]:
        nodes = pd.read_csv(folder / "nodes.csv")
        nodes.assign(label=nodes["label"].where(nodes["label"].isin(kept))).to_csv(
            folder / "nodes.csv", index=False
        )
    run = mscgl.learn(old, tmp_path / "run", settings=TINY, address="none", quiet=True)
    run.update(new, "task")
    right = run.predict(unseen, "task")["prediction"] == ["c0", "c1", "c2", "c3"] * 100
    assert min(right[3::4].mean(), right.mean()) > 0.9
