"""`check`: read a stream as `learn` would, and say what is in it."""

from pathlib import Path

from mscgl.base.configuration import Overrides
from mscgl.base.problems import count, listed
from mscgl.base.terminal import Terminal
from mscgl.graphs.data.columns import column_notes
from mscgl.graphs.data.raw import RawTask
from mscgl.runs.planning import Plan
from mscgl.runs.settings import run_settings
from mscgl.runs.sources import StreamSource, read_tasks


def check(
    stream: StreamSource,
    *,
    preset: str = "default",
    config: str | Path | None = None,
    settings: Overrides = (),
    seed: int | None = None,
    quiet: bool = False,
) -> list[RawTask]:
    """The tasks as they were read, or an InputError with every problem. Nothing is encoded or trained."""
    resolved = run_settings(preset, config, settings, seed)
    tasks = read_tasks(stream, resolved)
    plan, terminal = Plan.of(tasks, resolved), Terminal(quiet)
    for task in tasks:
        sizes = task.split.sizes
        modalities = (
            f"{name} ({f'{one.width} wide' if one.width else 'to encode'})"
            for name, one in task.modalities.items()
        )
        counts = (f"{name} ({size:,})" for name, size in task.split.class_counts.items())
        lines = [
            f"{task.name}: {count(len(task.ids), 'node')}, {count(task.edges.shape[1], 'edge')}",
            f"features: {', '.join(modalities)}",
            f"{'classes' if task.kind.type.single else task.split.target}: {listed(counts)}".rstrip(": "),
            f"split: {', '.join(f'{size:,} {part}' for part, size in sizes.items())}",
            *(["it will be trained on samples of the graph"] if plan.footprints[task.name].sampled else []),
            *column_notes(task.columns),
            *task.notes,
        ]
        terminal.say("\n  ".join(lines))
    terminal.say(f"No problems in {count(len(tasks), 'task')}.")
    return tasks
