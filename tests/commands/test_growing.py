"""The guide to a growing catalogue, run as it is written, with no encoder and no Ray."""

import shlex
import subprocess
from pathlib import Path

import pandas as pd

import mscgl
from tests.commands.cli import command
from tests.manual import shell_lines
from tests.shops import products


def test_four_weeks_with_each_export_deleted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = products(without=["Kettles"]), products(10, seed=1, without=["Kettles"])
    first.to_csv("week1.csv", index=False)
    second.drop(columns=["department", "kind"]).to_csv("week2.csv", index=False)
    pd.concat([first[:2].assign(kind="Pans", department="Kitchen"), products(10, seed=2)]).to_csv(
        "week3.csv", index=False
    )
    toys = products(8, seed=3, only=["Hoses", "Seeds"]).assign(department="Toys")
    toys.assign(title="toy " + toys["title"]).to_csv("week4.csv", index=False)
    for line in shell_lines("docs/guide/growing.md"):
        program, *arguments = words = shlex.split(line)
        quickly = ["--address=none", "--set=encoders.text=none"] * (arguments[0] == "learn")
        assert (command(*arguments, *quickly) if program == "mscgl" else subprocess.call(words)) == 0, line

    assert sorted(path.name for path in Path().iterdir()) == ["filed.csv", "run"]
    assert pd.read_csv("filed.csv")["prediction"].tolist() == second["kind"].tolist()
    run, kitchen = mscgl.load("run"), products(10, seed=4, only=["Mugs", "Kettles", "Pans"])
    assert run.tasks == ["Kitchen", "Toys"]
    expected = kitchen["kind"].replace(["Mugs", "Kettles"], "Cups and mugs")
    assert run.predict(kitchen)["prediction"].tolist() == expected.tolist()
