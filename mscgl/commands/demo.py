"""`demo`: learn the small stream that ships in the package."""

import shlex
from pathlib import Path

from mscgl import demo_data
from mscgl.base.configuration import Overrides, as_mapping
from mscgl.base.terminal import Terminal
from mscgl.commands.learn import learn
from mscgl.commands.run import Run
from mscgl.runs.settings import run_settings


def demo(
    out: str | Path = "runs/demo",
    *,
    preset: str = "search",
    settings: Overrides = (),
    workers: int | None = None,
    address: str | None = None,
    quiet: bool = False,
) -> Run:
    """Three tasks of 8 to 10 classes of icons, from their names and pictures, with small encoders."""
    overrides = as_mapping({"encoders": demo_data.ENCODERS}) | as_mapping(settings)
    stream = demo_data.unpack(run_settings(settings=overrides).encoders.cache_folder / "demo-icons")
    terminal = Terminal(quiet)
    terminal.say(
        "Tabler Icons (MIT, Paweł Kuna). Edges come from shared tags, which partly give the category away,\n"
        "so this is a demo and not evidence."
    )
    run = learn(stream, out, preset=preset, settings=overrides, workers=workers, address=address, quiet=quiet)
    suggestions = [
        ["mscgl", "predict", str(out), str(stream), "--out", "predictions.csv", "--top", "3", "--explain"],
        ["mscgl", "review", str(out), str(stream), "--out", "review.html"],
        ["mscgl", "serve", str(out)],
        ["tensorboard", "--logdir", str(Path(out) / "tensorboard")],
    ]
    terminal.say("\n  ".join(["\nNow try:", *map(shlex.join, suggestions)]))
    return run
