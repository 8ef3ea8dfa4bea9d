"""Each command of the benchmarks page runs to its end, on generated data and with tiny budgets."""

import importlib
import re
import runpy
import shlex
import sys

import huggingface_hub.constants
import pytest

import mscgl
from mscgl.base.configuration import flatten
from mscgl.graphs.encoders.settings import EncoderSettings
from mscgl.multitask import settings as multitask
from mscgl.runs import settings
from mscgl.trainers.threads import threads
from tests.benchmark_data import write_data
from tests.manual import ROOT, shell_lines
from tests.multitask.proteins import SMALL
from tests.streams import write_hub_cache

TINY = {"training.epochs": 3, "search.most_trials": 2, "search.finalists": 1, "encoders.choose": "none"}
TINY |= {"members": ["features", "linear", "words", "summary", "network"]}
SCRIPTS = {
    "worth": ("--seeds 1", r"\| CPU seconds \d"),
    "trial_tables": ("--graphs cora squirrel --trials 3", r"squirrel.long.npz"),
    "searchers": ("--seeds 1 --graphs cora --trials 2", r"\| controller \| -?\d"),
    "evolving": ("--cases traders snapshots updates generated", r"summed weights: accuracy \| \d"),
    "targets": ("", r"photos-best: accuracy \| \d"),
    "catalogues": ("--only food-german --address none", r"\| food-german \| 100.0 \| 100.0"),
    "habits": ("plain audited published mercadona --seeds 1", r"all the rows at once +100.0 +100.0"),
    "growing": ("--seeds 1", r"sharing on +\d"),
    "any_task": ("", r"after the last\W+\d"),
    "trust": ("", r"in one list: review finds [1-9]"),
    "mscgl_paper": (
        "--address none --set baselines.epochs=2 --set training.epochs=2",
        r"nothing \| (yes|no)",
    ),
    "multitask_tables": ("--sets ENZYMES --address none", r"\| graphs \| yes \| \d"),
    "multitask_paper": ("--sets ENZYMES --folds 1", r"read-as-summed-loss \| [\d.]+ \| \d"),
    "serving": ("--repeats 1 --titles 10", r"its task chosen: \d"),
    "scale": ("--nodes 200 --width 8", r"predict: \d+ s"),
    "runtimes": ("--rows 20", r"photo \| OpenVINO, int8 \| \d"),
    "encoders": ("--rows 40", r"when busy: \d"),
    "workers": ("", r"\d% busy"),
    "cells": ("--seconds 0.01", r"geometric mean of 4 cells"),
}
"""What makes each one small, and something that it prints at its end."""
ON_RAY = ("workers",)


def script_of(line):
    return re.search(r"benchmarks[./](\w+)", line)[1]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, few_trees):
    """It has the page's DATA, and a RUN that has learned STREAM from TABLE."""
    folder, defaults = tmp_path_factory.mktemp("benchmarks"), EncoderSettings().model_dump()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.syspath_prepend(ROOT / "benchmarks")
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
        patch.setenv("HF_HUB_CACHE", hub := str(write_hub_cache(folder / "hub", defaults)))
        patch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", hub)
        for presets, small in ((settings.PRESETS, TINY), (multitask.PRESETS, SMALL)):
            for name, values in presets.items():
                patch.setitem(presets, name, flatten(values) | small)
        measuring = importlib.import_module("measuring")
        run, more = measuring.run_mscgl, ["--address=none", *(f"--set={key}={TINY[key]}" for key in TINY)]
        patch.setattr(measuring, "run_mscgl", lambda verb, *rest: run(verb, *rest, *more * (verb == "learn")))
        table = (write_data(folder / "DATA") / "catalogues/instacart.csv").read_text()
        (folder / "TABLE.csv").write_text(table)
        mscgl.import_table("TABLE.csv", "STREAM", task="department", label="aisle", text="name")
        mscgl.learn("STREAM", "RUN", address="none", quiet=True)
        yield folder


def run_line(line):
    line = (
        line.replace("-m benchmarks.", "benchmarks/")
        .replace("TABLE", "TABLE.csv")
        .replace("feed 100", "feed 4")
    )
    script, *arguments = shlex.split(line)[1:]
    with pytest.MonkeyPatch.context() as patch, threads(1):
        patch.setenv("MSCGL_CACHE", "cache")
        patch.setattr(sys, "argv", [script, *arguments, *SCRIPTS[script_of(line)][0].split()])
        runpy.run_path(str((ROOT / script).with_suffix(".py")), run_name="__main__")


LINES = shell_lines("docs/benchmarks.md")


@pytest.mark.parametrize(
    "line",
    [
        pytest.param(one, id=script_of(one), marks=[pytest.mark.ray] * (script_of(one) in ON_RAY))
        for one in LINES
    ],
)
def test_a_command_runs_and_prints_its_figures(line, folder, request, capsys):
    if script_of(line) in ON_RAY:
        request.getfixturevalue("local_ray")
    if script_of(line) == "searchers":  # it reads what the line before it writes
        run_line(LINES[LINES.index(line) - 1])
    run_line(line)
    assert re.search(SCRIPTS[script_of(line)][1], capsys.readouterr().out)
