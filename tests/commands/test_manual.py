"""The README and the guide to learning, run as they are written, but with tiny encoders and a tiny budget."""

import json
import re
import runpy
import sys
from pathlib import Path

import httpx
import pandas as pd
import pytest
import uvicorn
from fastapi.testclient import TestClient

from mscgl import demo_data
from mscgl.base.configuration import describe
from mscgl.runs.settings import PRESETS, run_settings
from tests.commands.cli import command
from tests.commands.test_targets import products
from tests.faults.commands import Command
from tests.faults.traps import wait_for
from tests.learning import TINY
from tests.manual import ROOT, blocks, commands, shown, write_readme_tables
from tests.streams import write_encoders, write_stream, write_task

pytestmark = pytest.mark.usefixtures("few_trees")

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.fixture
def small(tmp_path, monkeypatch, local_ray):
    monkeypatch.chdir(tmp_path)
    for preset in ("default", "quick"):
        monkeypatch.setitem(PRESETS, preset, TINY | {"search.trials": 1, "resources.workers": 1})


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(PRESETS, "default", {"encoders.text": "none"})
    monkeypatch.setitem(PRESETS, "search", TINY | {"search.trials": 1})


def follow(page, extra=lambda arguments: []):
    for arguments in commands(page):
        assert command(*arguments, *extra(arguments)) == 0, arguments
    exec("\n".join(blocks(page, "python")), {})


@pytest.mark.ray
@pytest.mark.usefixtures("small")
def test_the_readme(tmp_path, monkeypatch):
    PRESETS["default"]["encoders"], served = write_encoders(tmp_path), []
    monkeypatch.setattr(uvicorn.Server, "run", lambda server, *_, **__: served.append(server.config.app))
    write_readme_tables(tmp_path)
    follow("README.md")
    assert len(pd.read_csv("answers.csv")["accepted"]) == 16
    assert "Kitchen" in Path("run/report.html").read_text()
    client = TestClient(served[0], "http://localhost")
    reply = client.post("/predict", json={"rows": [{"department": "Shoes", "title": "Boot"}], "top": 3})
    assert "Gifts" in reply.json()["predictions"][0].values()


@pytest.mark.ray
@pytest.mark.usefixtures("small")
def test_the_readmes_script_and_then_tensorboard(tmp_path, monkeypatch):
    monkeypatch.setitem(PRESETS, "search", PRESETS["quick"] | {"members": ["network"]})
    monkeypatch.setattr(demo_data, "ENCODERS", write_encoders(tmp_path))
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    monkeypatch.setattr(sys, "argv", shown("README.md", "python ")[1:])
    with pytest.raises(SystemExit) as end:
        runpy.run_path(str(ROOT / sys.argv[0]), run_name="__main__")
    assert not end.value.code
    words = [word.replace("~", str(tmp_path)) for word in shown("README.md", "tensorboard")[1:]]
    arguments = [sys.executable, "-m", "tensorboard.main", *words, "--port=0", "--load_fast=false"]
    with Command(arguments, tmp_path / "log") as board:
        wait_for(lambda: board.alive() or "http://localhost:" in board.output, "TensorBoard")
        address = re.search(r"http://localhost:\d+", board.output)[0]
        wait_for(lambda: "trial 000" in httpx.get(f"{address}/data/runs", trust_env=False).text, "its runs")


@pytest.mark.ray
@pytest.mark.usefixtures("small")
def test_the_guide_to_learning():
    write_stream(Path("stream"), 2, nodes=40)
    write_task("new-nodes", nodes=10, labelled=False)
    follow("docs/guide/learning.md", lambda arguments: ["--address=none"] * (arguments[0] == "learn"))
    assert json.loads(Path("run/results.json").read_text())["tasks"] == ["1-task"]
    assert [len(pd.read_csv(name)) for name in ("predictions.csv", "new.csv")] == [80, 10]


@pytest.mark.usefixtures("tiny")
def test_the_guides_to_targets_and_to_python():
    rows = products(120).rename(columns={"id": "sku", "path": "category", "marks": "badges"})
    for name in ("export.csv", "new.csv"):
        rows.assign(kind=rows["category"], brand="ours").to_csv(name, index=False)
    write_stream(Path("stream"), 1, nodes=40, widths={"text": 6, "image": 4})
    for page in ("targets", "python"):
        follow(f"docs/guide/{page}.md", lambda arguments: ["--address=none"] * (arguments[0] == "learn"))
    assert {"category:accepted_path", "badges:confidence", "price:low"} <= {*pd.read_csv("answers.csv")}
    assert Path("model/estimator.json").exists() and Path("model.pt2").exists()


def test_the_settings_that_the_guide_suggests_exist():
    page = (ROOT / "docs/guide/learning.md").read_text(encoding="utf-8")
    suggested = re.findall(r"`(\w+\.[\w.]+=[^`]+)`", page)
    assert len(suggested) >= 6
    assert list(describe(run_settings(settings=suggested))) != list(describe(run_settings()))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
