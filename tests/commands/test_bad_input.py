"""What is refused before any training, with status 2 and a plain message."""

import subprocess
import sys

import numpy as np
import pytest

from mscgl.base.configuration import describe
from mscgl.runs.settings import PRESETS, run_settings
from tests.commands.cli import command
from tests.streams import write_stream


@pytest.fixture
def stream(tmp_path):
    return write_stream(tmp_path / "stream", nodes=40)


@pytest.mark.parametrize("verb", ["check", "learn"])
def test_the_faults_of_all_tasks_are_reported_together(stream, tmp_path, capfd, verb):
    with (stream / "1-task" / "edges.csv").open("a") as file:
        file.write("n1,stranger\n")
    np.save(stream / "3-task" / "text.npy", np.zeros((7, 3)))
    assert command(verb, stream, *(["--out", tmp_path / "run"] if verb == "learn" else [])) == 2
    edges, features = capfd.readouterr().err.splitlines()
    assert all(part in edges for part in ("1-task", "edges.csv", "row 122", "stranger"))
    assert all(part in features for part in ("3-task", "text.npy", "7 rows", "40"))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "trials=3"], "unknown setting trials; did you mean search.trials?"),
        (["--set", "serch.trials=3"], "unknown setting serch.trials; did you mean search.trials?"),
        (
            ["--set", "search.trials=0"],
            "setting search.trials: Input should be greater than or equal to 1, found 0",
        ),
        (["--set", "search.trials"], "expected key.path=value"),
        (["--set", "search.space.cells.text=[gat, gcn]"], "'gat' is not correlation/aggregation/activation"),
        (["--set", "search.space.cells.txt=[gat/sum/elu, gcn/sum/elu]"], "no task has the modality 'txt'"),
        (["--set", "scale.memory_gib=0.1"], "need about 0.7 GiB"),
        (["--preset", "fast"], "unknown preset 'fast'"),
        (["--config", "absent.yaml"], "absent.yaml: cannot be read"),
        (["--relearn", "9-task"], "--relearn 9-task: the stream has no such task"),
    ],
)
def test_a_bad_option_is_named(stream, tmp_path, capfd, options, message):
    assert command("learn", stream, "--out", tmp_path / "run", *options) == 2
    assert message in capfd.readouterr().err


def test_a_folder_of_other_files_is_not_written_into(stream, capfd):
    assert command("learn", stream, "--out", stream / "1-task") == 2
    assert "choose an empty folder" in capfd.readouterr().err


def test_a_users_own_config_file_is_not_overwritten(stream, tmp_path):
    (mine := tmp_path / "config.yaml").write_text("seed: 0  # mine")
    assert command("learn", stream, "--out", tmp_path, "--config", mine) == 2
    assert mine.read_text() == "seed: 0  # mine"


def test_check_says_what_was_read(stream, capfd):
    assert command("check", stream / "2-task") == 0
    shown = capfd.readouterr().out
    assert all(
        part in shown for part in ("40 nodes", "text (12 wide)", "t2c1 (20)", "20 train, 10 val, 10 test")
    )


def test_a_file_overrides_the_preset_and_set_overrides_the_file(tmp_path):
    (tmp_path / "mine.yaml").write_text("search:\n  trials: 9\n  keep: 0.5\ntraining.learning_rate: 1e-2\n")
    settings = run_settings("quick", tmp_path / "mine.yaml", ["search.keep=0.25"])
    assert (settings.search.finalists, settings.search.trials, settings.search.keep) == (1, 9, 0.25)
    assert settings.training.learning_rate == 0.01


@pytest.mark.parametrize("preset", PRESETS)
def test_every_setting_has_help_and_is_listed_as_set_takes_it(preset):
    settings = run_settings(preset)
    listed = list(describe(settings))
    assert [key for key, _, meaning in listed if not meaning] == []
    assert run_settings(settings=[f"{key}={value}" for key, value, _ in listed]) == settings


def test_help_imports_nothing_heavy():
    shown = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "mscgl", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in shown.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "ray", "pandas", "numpy"}
