"""Paths, tags, numbers and the choice of an encoder, on published data. With the same --out, it resumes.

    python benchmarks/targets.py DATA --out runs/targets [--cases counties esol] [--seeds 3]

Each case is one import and one `learn` in this process, with default settings unless its name says `best`.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd
from measuring import print_cases

import mscgl
from mscgl.multitask.records import read_record

Figures = Iterator[tuple[str, float]]
COUNTY = ("income", "migration", "births", "deaths", "degrees", "unemployment")


def learned(
    table: Path | pd.DataFrame, out: Path, seed: int, preset: str = "default", **options: Any
) -> mscgl.Run:
    mscgl.import_table(table, out / "stream", **options)
    return mscgl.learn(out / "stream", out / "run", preset=preset, seed=seed, address="none")


def measured(name: str, wanted: tuple[str, ...], data: Path, out: Path, seed: int, **options: Any) -> Figures:
    files = {
        key: data / "published" / options.pop(key) for key in ("edges", "interactions") if key in options
    }
    started = time.process_time()
    run = learned(data / "published" / name, out, seed, **files, **options)
    (found,) = run.results.measurements
    figures = {"accuracy": found.accuracy} | found.figures
    if levels := [value for key, value in figures.items() if key.endswith("weighted F1")]:
        figures["the levels' mean weighted F1"] = fmean(levels)
    yield from ((key, figures[key]) for key in wanted)
    yield "CPU seconds", time.process_time() - started


def mercadona(data: Path, out: Path, seed: int) -> Figures:
    """Learn the first day, and file the products that came later."""
    first, *later = (
        pd.read_csv(file, dtype=str) for file in sorted((data / "published/mercadona").glob("*.csv"))
    )
    new = pd.concat(later).drop_duplicates("id").query("id not in @first.id").reset_index(drop=True)
    run = learned(first, out, seed, label="path", levels=">", text="name", column="price")
    filed = run.predict(new.drop(columns="path"), accept=0.95)["accepted_path"]
    right = pd.Series(
        [f"{true} >".startswith(f"{said} >") for said, true in zip(filed, new["path"], strict=True)]
    )
    for depth in (1, 2, 3):
        deep = (filed != "") & (filed.str.count(">") >= depth - 1)
        yield f"filed at level {depth} or deeper", 100 * deep.mean()
        yield f"precision at level {depth} or deeper", 100 * right[deep].mean()


def esol(data: Path, out: Path, seed: int) -> Figures:
    mscgl.multitask.cv(data / "published/esol", out, seed=seed, address="none")
    figures = read_record(out / "results.json")["graph_figures"][0]
    yield from (
        ("RMSE × 100", 100 * figures["RMSE"]),
        ("inside the 90% interval", figures["inside the 90% interval"]),
    )


def photos(data: Path, out: Path, seed: int, preset: str = "default") -> Figures:
    table = data / "catalogues/fashion/products.csv"
    yield (
        "accuracy",
        learned(table, out, seed, preset, task="department", label="kind", image="photo").results.ap,
    )


CASES: dict[str, Callable[[Path, Path, int], Figures]] = {
    "mwpd": partial(
        measured,
        "mwpd.csv.gz",
        ("the levels' mean weighted F1",),
        label="path",
        levels=">",
        text=("name", "description", "shop_category", "url"),
    ),
    "mercadona": mercadona,
    "reuters": partial(measured, "reuters.csv.gz", ("micro-F1",), tags="topics", text=("title", "body")),
    "films": partial(
        measured, "films.csv", ("micro-F1",), tags="genres", text="title", interactions="films-ratings.csv.gz"
    ),
    "counties": partial(
        measured,
        "counties.csv",
        ("R²", "inside the 90% interval"),
        number="margin",
        column=COUNTY,
        edges="counties-links.csv",
    ),
    "esol": esol,
    **{
        f"banking77-{labels}{'-best' * (preset == 'best')}": partial(
            measured, f"banking77-{labels}.csv", ("accuracy",), preset=preset, label="intent"
        )
        for preset in ("default", "best")
        for labels in (5, 10)
    },
    "photos": photos,
    "photos-best": partial(photos, preset="best"),
}

if __name__ == "__main__":
    print_cases(__doc__, CASES, named=True)
