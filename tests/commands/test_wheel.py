"""The built package, away from the checkout."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.learning import TINY_ARGUMENTS
from tests.manual import ROOT, commands, shown, write_readme_tables
from tests.streams import write_encoders

SCRIPT = """
import json, sys, uvicorn, mscgl.cli
print(mscgl.__file__)
uvicorn.Server.run = lambda server, *_, **__: print("serving", server.config.app.title)
for arguments in json.loads(sys.argv[1]):
    try:
        mscgl.cli.main(arguments)
    except SystemExit as end:
        assert not end.code, arguments
"""


def output(command, **options):
    ended = subprocess.run(command, capture_output=True, text=True, **options)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def make(target, programs):
    """The README's line, with those programs in place of the ones that it would install."""
    return [*shown("README.md", f"make {target}"), "-f", ROOT / "Makefile", f"BIN={programs}", "READY="]


def contents(site):
    files = (path for path in (site / "mscgl").rglob("*") if path.is_file())
    return {path.relative_to(site): path.read_bytes() for path in files}


@pytest.mark.ray
def test_a_wheel_and_a_git_url_install_the_same_and_run_the_readme_in_another_folder(tmp_path):
    source, site, elsewhere = tmp_path / "source", tmp_path / "site", tmp_path / "elsewhere"
    shutil.copytree(ROOT, source, symlinks=True, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    for link in filter(Path.is_symlink, list((source / "mscgl").iterdir())):
        target = link.readlink()
        link.unlink()
        link.write_text(target.as_posix())  # as Git checks it out on Windows
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, source], check=True)
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    shutil.copy(ROOT / ".gitignore", source)
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Everything"]):
        subprocess.run([*git, *step], check=True)
    install = [*pip, "install", "--no-deps", "--no-build-isolation", "--no-compile", "--target"]
    subprocess.run([*install, site, *tmp_path.glob("*.whl")], check=True)
    subprocess.run([*install, tmp_path / "cloned", f"git+{source.as_uri()}"], check=True)
    assert contents(site) == contents(tmp_path / "cloned")
    shutil.rmtree(source)
    assert {path.name for path in site.iterdir() if "dist-info" not in path.name} == {"bin", "mscgl"}

    layers = ("mscgl", "cluster", "search", "trainers", "models", "graphs")
    modules = {
        Path(*path.relative_to(ROOT).parts[layer == "mscgl" :])
        for layer in layers
        for path in (ROOT / layer).rglob("*.py")
    }
    assert {path.relative_to(site / "mscgl") for path in site.rglob("*.py")} == modules

    elsewhere.mkdir()
    for layer in ("models", "search"):
        (elsewhere / f"{layer}.py").write_text("raise ImportError('a file of the user was imported')")
    encoders = [f"--set=encoders.{kind}={folder}" for kind, folder in write_encoders(tmp_path).items()]
    small = ["--workers=1", *TINY_ARGUMENTS, "--set=search.trials=1", *encoders]
    steps = [step + small * (step[0] == "learn") for step in commands("README.md")]
    write_readme_tables(elsewhere)
    away = {"cwd": elsewhere, "env": os.environ | {"PYTHONPATH": str(site)}}
    said = output([sys.executable, "-c", SCRIPT, json.dumps(steps)], **away)
    assert said.startswith(str(site)) and "serving" in said
    assert "accepted" in (elsewhere / "answers.csv").read_text()

    quick = shlex.join([*small, "--set=members=[linear,network]", "--address=none"])
    (tmp_path / "mscgl").write_text(f'#!/bin/sh\nexec {site}/bin/mscgl "$@" {quick}\n')
    (tmp_path / "mscgl").chmod(0o755)
    assert "average forgetting (AF) 0.0" in output(make("demo", tmp_path), **away)
    assert (elsewhere / "runs" / "demo" / "results.json").exists()


def test_make_test_runs_tests():
    few = os.environ | {"PYTEST_ADDOPTS": "tests/search/test_ranking.py -p no:cacheprovider"}
    assert " passed" in output(make("test", Path(sys.executable).parent), cwd=ROOT, env=few)
