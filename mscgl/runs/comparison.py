"""The outcome of `compare`: means and spreads over seeds, as JSON, Markdown and a terminal table."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev

from mscgl.base.files import write_atomically, write_json
from mscgl.base.settings import Settings
from mscgl.base.terminal import Terminal
from mscgl.pipeline.method_runs import MethodRun
from mscgl.trainers.metrics import latest

HEADER = ("Method", "AP", "AF", "Validation AP", "Stored parameters", "CPU seconds")


class Spread(Settings):
    """A figure over the seeds."""

    mean: float
    std: float | None
    """The sample standard deviation, or None with one seed."""

    @classmethod
    def of(cls, values: Iterable[float | None]) -> "Spread | None":
        """None if nothing was measured."""
        known = [value for value in values if value is not None]
        return cls(mean=fmean(known), std=stdev(known) if len(known) > 1 else None) if known else None


class MethodSummary(Settings):
    """One method's figures, and the runs that they come from."""

    ap: Spread | None
    af: Spread | None
    validation_ap: Spread | None
    validation_af: Spread | None
    stored_parameters: Spread | None
    cpu_seconds: Spread | None
    later_task_cost: Spread | None
    """MSCGL's alone: what a later task's network adds to the store, in percent of its dense size."""
    runs: list[MethodRun]

    @classmethod
    def of(cls, runs: list[MethodRun]) -> "MethodSummary":
        figures = [run.figures() for run in runs]
        return cls(runs=runs, **{name: Spread.of(each[name] for each in figures) for name in figures[0]})


class Comparison(Settings):
    """`results.json`."""

    tasks: list[str]
    seeds: list[int]
    methods: dict[str, MethodSummary]
    any_task: bool = False
    """Whether no task was named at the tests."""
    refit: bool = True
    """Whether validation labels were learned."""

    @classmethod
    def of(
        cls,
        tasks: list[str],
        seeds: list[int],
        runs: Mapping[str, list[MethodRun]],
        any_task: bool = False,
        refit: bool = True,
    ) -> "Comparison":
        """Of the methods that have any run."""
        methods = {name: MethodSummary.of(some) for name, some in runs.items() if some}
        return cls(tasks=tasks, seeds=seeds, methods=methods, any_task=any_task, refit=refit)

    def rows(self) -> list[list[str]]:
        """The cells under `HEADER`."""
        return [
            [
                name,
                *map(shown, (each.ap, each.af, each.validation_ap)),
                shown(each.stored_parameters, digits=0, unless_same=True),
                shown(each.cpu_seconds),
            ]
            for name, each in self.methods.items()
        ]

    def notes(self) -> list[str]:
        """What a reader needs beside the table."""
        seeds, over = ", ".join(map(str, self.seeds)), len(self.seeds) > 1
        notes = [
            "AP: mean test accuracy after the last task. AF: its mean change since a task was learned.",
            f"Means ± standard deviations over the seeds {seeds}." if over else f"One run, of seed {seeds}.",
        ]
        both = (
            "training and validation, but for `linear`"
            if "linear" in self.methods
            else "training and validation"
        )
        notes.append(f"Labels learned: {both if self.refit else 'training alone'}.")
        if self.any_task:
            notes.append("No task was named: each answer is one of all the classes learned so far.")
        for name, each in self.methods.items():
            if each.later_task_cost:
                notes.append(
                    f"{name}: a later network stores {each.later_task_cost.mean:.1f}% of its dense size."
                )
            if len(each.runs) < len(self.seeds):
                notes.append(f"{name} has only {len(each.runs)} of its {len(self.seeds)} runs.")
        return notes

    def show(self, terminal: Terminal) -> None:
        terminal.table(HEADER, self.rows())
        terminal.say("\n".join(self.notes()))

    def markdown(self) -> str:
        """The table, its notes, and each task's accuracy at the end."""
        finals = [[latest(run.accuracy) for run in each.runs] for each in self.methods.values()]
        by_task = [
            [task, *(shown(Spread.of(run[number] for run in runs)) for runs in finals)]
            for number, task in enumerate(self.tasks)
        ]
        parts = [
            "# Comparison",
            markdown_table(HEADER, self.rows()),
            "\n".join(self.notes()),
            "## Test accuracy after the last task",
            markdown_table(["Task", *self.methods], by_task),
        ]
        return "\n\n".join(parts) + "\n"

    def write(self, folder: Path, name: str) -> None:
        """NAME.json and NAME.md."""
        write_json(folder / f"{name}.json", self.model_dump(mode="json"))
        write_atomically(folder / f"{name}.md", self.markdown().encode())


def shown(spread: Spread | None, digits: int = 1, unless_same: bool = False) -> str:
    """`91.6 ± 0.3`, or a dash. With `unless_same`, a spread of zero is left out."""
    if spread is None:
        return "-"
    bare = spread.std is None or (unless_same and not spread.std)
    return f"{spread.mean:z,.{digits}f}" + ("" if bare else f" ± {spread.std:,.{digits}f}")


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The first column is names, which stay text whatever they hold, and the others are figures."""

    def text(name: str) -> str:
        return re.sub(r"[^\w ,=-]|_", lambda sign: f"&#{ord(sign[0])};", name)

    lines = [header, ["---", *["---:"] * (len(header) - 1)], *([text(name), *rest] for name, *rest in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
