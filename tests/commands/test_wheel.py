"""The built package, away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.learning import TINY_ARGUMENTS
from tests.streams import write_encoders

ROOT = Path(__file__).parents[2]


@pytest.mark.ray
def test_the_installed_wheel_runs_the_demo_in_another_folder(tmp_path):
    source, site, elsewhere = tmp_path / "source", tmp_path / "site", tmp_path / "elsewhere"
    shutil.copytree(ROOT, source, symlinks=True, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    for link in filter(Path.is_symlink, list((source / "mscgl").iterdir())):
        target = link.readlink()
        link.unlink()
        link.write_text(target.as_posix())  # as Git checks it out on Windows
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, source], check=True)
    subprocess.run([*pip, "install", "--no-deps", "--target", site, *tmp_path.glob("*.whl")], check=True)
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
    script = "import mscgl.cli; print(mscgl.__file__); mscgl.cli.main()"
    shown = subprocess.run(
        [
            sys.executable,
            "-c",
            script,
            "demo",
            "--workers=1",
            *TINY_ARGUMENTS,
            "--set=search.trials=1",
            *encoders,
        ],
        cwd=elsewhere,
        env=os.environ | {"PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert shown.returncode == 0, shown.stderr
    assert shown.stdout.startswith(str(site))
    assert "average forgetting (AF) 0.0" in shown.stdout
    assert (elsewhere / "runs" / "demo" / "results.json").exists()
