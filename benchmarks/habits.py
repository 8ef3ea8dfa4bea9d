"""Whether the figures and `--accept 0.95` hold through a shop's habits, on real catalogues.

    python benchmarks/habits.py DATA [CASE ...] [--seeds 3] [--on val]

DATA holds `catalogues/` and `published/`. Each case is measured on products that no run has met: the
catalogues' test rows, or with `--on val` their validation rows, so that no test label is read. Counts are
pooled over the catalogues, and ± is the standard deviation over the seeds.
"""

import argparse
import contextlib
import io
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

import mscgl

PRECISION, ROUNDS = 0.95, 8
SIZES = [" 250 g", " 500 g", ", Family Pack", " - Extra Large"]
DEPARTMENTS = ["beverages", "dairy eggs", "canned goods", "deli", "meat seafood"]
Counts = dict[str, float]
Case = Callable[["Shop"], Iterator[tuple[str, Counts]]]


def catalogues(data: Path) -> dict[str, pd.DataFrame]:
    def read(name: str, **columns: str) -> pd.DataFrame:
        table = pd.read_csv(data / "catalogues" / name, dtype=str, keep_default_na=False).assign(none="all")
        return table[["id", "split"]].assign(**{role: table[column] for role, column in columns.items()})

    instacart = read("instacart.csv", task="department", label="aisle", text="name")
    return {
        "bigbasket": read("bigbasket.csv", task="category", label="type", text="product"),
        "food-german": read("food-german.csv", task="none", label="category", text="name"),
        "instacart": instacart[instacart["task"].isin(DEPARTMENTS)],
    }


class Shop:
    """One catalogue and seed. Half of its rows are at hand at first, and the others come `later`."""

    def __init__(self, table: pd.DataFrame, on: str, seed: int, folder: Path) -> None:
        self.seed, self.folder, self.random = seed, folder, np.random.default_rng(seed)
        self.new = table[table["split"] == on].drop(columns="split")
        self.rows = table[~table["split"].isin([on, "test"])].drop(columns="split")
        self.rows = self.rows.sample(frac=1, random_state=seed)
        self.first, self.later = self.rows[::2], self.rows[1::2]

    def learn(self, table: pd.DataFrame, **options: object) -> mscgl.Run:
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        with contextlib.redirect_stdout(io.StringIO()):
            stream = mscgl.import_table(table, folder / "stream", id="id", **options)
        return mscgl.learn(stream, folder / "run", seed=self.seed, address="none", quiet=True)

    @cached_property
    def whole(self) -> mscgl.Run:
        return self.learn(self.rows)

    @cached_property
    def _started(self) -> mscgl.Run:
        return self.learn(self.first)

    def started(self) -> mscgl.Run:
        """A run of the first half, to change."""
        return mscgl.load(
            shutil.copytree(self._started.folder, Path(tempfile.mkdtemp(dir=self.folder)) / "run")
        )

    def weeks(self) -> list[pd.DataFrame]:
        return [self.later[week::ROUNDS] for week in range(ROUNDS)]

    def measured(self, run: mscgl.Run, **options: object) -> Counts:
        return counts(run, self.new, **options)


def answers(run: mscgl.Run, rows: pd.DataFrame, **options: object) -> pd.DataFrame:
    found = run.predict(rows.drop(columns="label"), accept=PRECISION, **options).set_axis(rows.index)
    return found.assign(right=found["prediction"] == rows["label"])


def counts(run: mscgl.Run, rows: pd.DataFrame, **options: object) -> Counts:
    found, tests = answers(run, rows, **options), [one for one in run.results.measurements if one]
    return {
        "rows": len(found),
        "right": found["right"].sum(),
        "accepted": found["accepted"].sum(),
        "filed": (found["right"] & found["accepted"]).sum(),
        "reported": len(found)
        * np.average([one.accuracy for one in tests], 0, [one.rows for one in tests])
        / 100,
    }


def in_sizes(rows: pd.DataFrame, sizes: list[str] = SIZES) -> pd.DataFrame:
    return pd.concat(rows.assign(id=rows["id"] + size, text=rows["text"] + size) for size in sizes)


def plain(shop: Shop) -> Iterator[tuple[str, Counts]]:
    yield "half of the rows", shop.measured(shop.started())
    yield "all the rows at once", shop.measured(shop.whole)


def sizes(shop: Shop) -> Iterator[tuple[str, Counts]]:
    yield "half, in four sizes", counts(shop.learn(in_sizes(shop.first)), in_sizes(shop.new))
    (run := shop.started()).update(in_sizes(shop.first))
    yield "half, and its sizes by update", counts(run, in_sizes(shop.new))


def mistakes(shop: Shop) -> Iterator[tuple[str, Counts]]:
    run = shop.started()
    for week in shop.weeks():
        run.update(week[~answers(run, week)["right"]])
    yield "8 updates of mistakes alone", shop.measured(run)


def unaccepted(shop: Shop) -> Iterator[tuple[str, Counts]]:
    run = shop.started()
    for week in shop.weeks():
        run.update(week[~answers(run, week)["accepted"]])
    yield "8 updates of the rows not accepted", shop.measured(run)


def as_filed(shop: Shop, audit: float | None = None) -> Iterator[tuple[str, Counts]]:
    run, export = shop.started(), shop.first
    for week in shop.weeks():
        found = answers(run, week, audit=audit)
        export = pd.concat(
            [export, week.assign(label=found["prediction"].where(found["accepted"], week["label"]))]
        )
        run.update(export)
    yield "8 updates of the export, as filed" + ", audited" * bool(audit), shop.measured(run)


def audited(shop: Shop) -> Iterator[tuple[str, Counts]]:
    return as_filed(shop, audit=0.1)


def one_class(shop: Shop) -> Iterator[tuple[str, Counts]]:
    """Each task's largest class is at first as large as its median one, and then gets all the rest."""
    sizes = shop.rows.groupby(["task", "label"])["id"].transform("size")
    largest = sizes == sizes.groupby(shop.rows["task"]).transform("max")
    early = np.where(
        largest,
        shop.rows.groupby(["task", "label"]).cumcount() < sizes / 4,
        shop.random.random(len(sizes)) < 0.25,
    )
    run, rest = shop.learn(shop.rows[early]), shop.rows[largest & ~early]
    yield "a quarter of the rows", shop.measured(run)
    for week in range(ROUNDS):
        run.update(rest[week::ROUNDS])
    yield "a quarter, and 8 updates of one class", shop.measured(run)


def good_rows(shop: Shop) -> Iterator[tuple[str, Counts]]:
    for sample in (False, True):
        (run := shop.started()).update(shop.later, sample=sample)
        yield "one update of the other half" + ", as a sample" * sample, shop.measured(run)


def shifted(shop: Shop) -> Iterator[tuple[str, Counts]]:
    for name, rows in {"new": shop.later[:600], "learned": shop.first[:600]}.items():
        run, rows = shop.started(), rows.sort_values("task", kind="stable")
        wrong = rows.assign(label=rows.groupby("task")["label"].transform(np.roll, 1))
        with contextlib.suppress(mscgl.InputError):
            run.update(wrong, dry_run=True)
            raise SystemExit(f"shifted labels of {name} rows were not refused")
        run.update(rows)
        yield f"600 {name} rows", shop.measured(run)
        run = shop.started()
        run.update(wrong, force=True)
        run.update(rows)
        yield f"600 {name} rows, shifted, forced and put right", shop.measured(run)


def any_task(shop: Shop) -> Iterator[tuple[str, Counts]]:
    if len(tasks := shop.rows["task"].value_counts().index) > 1:
        yield "tasks named", shop.measured(shop.whole)
        yield "tasks chosen", shop.measured(shop.whole, any_task=True)
        small = tasks[1 + shop.seed % 2 :: 2]
        rows, new = (
            one[~one["task"].isin(small) | (shop.random.random(len(one)) < 0.1)]
            for one in (shop.rows, shop.new)
        )
        run = shop.learn(rows)
        yield "tasks chosen, some a tenth as large", counts(run, new, any_task=True)
        yield "the same, but as many new rows of each", shop.measured(run, any_task=True)


def rare_class(shop: Shop) -> Iterator[tuple[str, Counts]]:
    """In each task, the largest class against a thirtieth as many of the next. Only that one is counted."""
    ranks = shop.rows.groupby(["task", "label"]).size().groupby("task").rank("first", ascending=False)
    rows, new = (
        one.assign(rank=ranks.reindex(pd.MultiIndex.from_frame(one[["task", "label"]])).to_numpy())
        for one in (shop.rows, shop.new)
    )
    rare = rows[rows["rank"] == 2].groupby("task").head(20)
    run = shop.learn(pd.concat([rows[rows["rank"] != 2].assign(label="the rest"), rare]).drop(columns="rank"))
    yield "20 rows against the rest, on that class", counts(run, new[new["rank"] == 2].drop(columns="rank"))


def review(shop: Shop) -> Iterator[tuple[str, Counts]]:
    """One label in twenty is replaced, and as many products are looked at. `accuracy` is the share found."""
    rows, wrong = shop.first.copy(), shop.random.random(len(shop.first)) < 0.05
    rows.loc[wrong, "label"] = rows.groupby("task")["label"].transform(shop.random.permutation)[wrong]
    spoiled = set(rows["id"][rows["label"] != shop.first["label"]])
    for name, table in {"review": rows, "review, in four sizes": in_sizes(rows)}.items():
        run = shop.learn(table)
        doubts = mscgl.review(run.folder, run.folder.parent / "stream")["id"].str.extract(r"^(\w+)")[0]
        yield (
            name,
            {"rows": len(spoiled), "right": doubts.drop_duplicates()[: len(spoiled)].isin(spoiled).sum()},
        )


def published(shop: Shop, data: Path) -> Iterator[tuple[str, Counts]]:
    """A third of the products is new."""
    for name, product in {"lazada": "product", "shein": "id"}.items():
        table = pd.read_csv(data / f"published/{name}.csv", dtype=str)
        new = table[product].isin(table[product].drop_duplicates().sample(frac=1 / 3, random_state=shop.seed))
        table = table.assign(text=table["title"], label=table["path"])[["id", "text", "label"]]
        yield name, counts(shop.learn(table[~new]), table[new])


def mercadona(shop: Shop, data: Path) -> Iterator[tuple[str, Counts]]:
    """A fifth of the products is kept back. Each day's new products are filed, and its export goes back."""
    days = [
        pd.read_csv(path, dtype=str).dropna(subset="id")
        for path in sorted(data.glob("published/mercadona/*"))
    ]
    days = [day.rename(columns={"name": "text", "path": "label"}) for day in days]
    every = pd.concat(days).drop_duplicates("id", keep="last")
    new = every[every["text"].isin(every["text"].drop_duplicates().sample(frac=0.2, random_state=shop.seed))]
    days = [day[~day["id"].isin(new["id"])] for day in days]
    run, seen = shop.learn(days[0], column="price"), set(days[0]["id"])
    for day in days[1:]:
        if len(fresh := day[~day["id"].isin(seen)]):
            yield "mercadona, each day's new products", counts(run, fresh, audit=None)
        answers(run, day, audit=0.1)
        run.update(day)
        seen |= set(day["id"])
    yield "mercadona, day by day", counts(run, new)
    yield "mercadona, at once", counts(shop.learn(every[~every["id"].isin(new["id"])], column="price"), new)


CASES: list[Case] = [
    plain,
    sizes,
    mistakes,
    unaccepted,
    as_filed,
    audited,
    one_class,
    good_rows,
    shifted,
    any_task,
    rare_class,
    review,
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", default=[one.__name__ for one in (*CASES, published, mercadona)])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--on", choices=["test", "val"], default="test")
    options, found = parser.parse_args(), []
    for seed in range(options.seeds):
        for place, table in enumerate(catalogues(options.data).values()):
            with tempfile.TemporaryDirectory() as folder:
                shop = Shop(table, options.on, seed, Path(folder))
                cases = [case(shop) for case in CASES if case.__name__ in options.cases]
                cases += [
                    one(shop, options.data)
                    for one in (published, mercadona)
                    if one.__name__ in options.cases and not place
                ]
                found += [{"case": name, "seed": seed} | sums for case in cases for name, sums in case]
    print(summary(pd.DataFrame(found)).to_string())


def summary(found: pd.DataFrame) -> pd.DataFrame:
    sums = (
        found.groupby(["case", "seed"], sort=False)
        .sum(min_count=1)
        .reindex(columns=["rows", "right", "accepted", "filed", "reported"])
    )
    pairs = {
        "reported": ("reported", "rows"),
        "accuracy": ("right", "rows"),
        "accepted": ("accepted", "rows"),
        "precision": ("filed", "accepted"),
    }
    table, totals = {}, sums.groupby("case", sort=False).sum(min_count=1)
    for name, (part, whole) in pairs.items():
        spread = (100 * sums[part] / sums[whole]).groupby("case", sort=False).std()
        table[name] = (100 * totals[part] / totals[whole]).map("{:.1f}".format) + spread.map(
            " ± {:.1f}".format
        )
    return pd.DataFrame(table).replace({r"nan| ± nan": ""}, regex=True)


if __name__ == "__main__":
    main()
