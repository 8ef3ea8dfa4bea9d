"""Progress bars, notes and tables. Users' text is never read as markup or as control codes."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from types import TracebackType

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Table

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
"""Control characters but the line feed, those that reorder a line, and halves of a surrogate pair."""


def printable(text: str) -> str:
    """With what a terminal would obey, such as an escape code, spelled out as `\\x1b`."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


class Terminal:
    """What a command shows. Use it in a `with` block to have live bars; a quiet one shows nothing."""

    def __init__(self, quiet: bool = False) -> None:
        self._console = Console(quiet=quiet, markup=False, highlight=False, emoji=False)
        self._bars: dict[str, TaskID] = {}
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            disable=quiet or not self._console.is_terminal,
        )

    def __enter__(self) -> "Terminal":
        self._progress.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._progress.stop()

    def progress(self, description: str, done: int, total: int) -> None:
        """Show or move the bar of that description. It goes away when it is full."""
        if description not in self._bars:
            self._bars[description] = self._progress.add_task(printable(description), total=total)
        self._progress.update(self._bars[description], completed=done, total=total)
        if done >= total:
            self._progress.remove_task(self._bars.pop(description))

    def say(self, line: str) -> None:
        """Print a line that stays."""
        self._console.print(printable(line), soft_wrap=True)

    def warn(self, line: str) -> None:
        """Print a line on stderr, even when quiet."""
        print(f"warning: {printable(line)}", file=sys.stderr)

    def figures(self, title: str, figures: Mapping[str, float]) -> None:
        """A line, if there are any."""
        if figures:
            self.say(f"{title}: " + "; ".join(f"{name} {value:,.4g}" for name, value in figures.items()))

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
        """Print a table whose first column is names, and whose others are aligned right."""
        table = Table(
            title=printable(title) or None, title_justify="left", box=box.SIMPLE_HEAD, collapse_padding=True
        )
        for position, name in enumerate(header):
            table.add_column(printable(name), justify="right" if position else "left", overflow="fold")
        for row in rows:
            table.add_row(*(printable(str(cell)) for cell in row))
        self._console.print(table)


def percent(value: float | None) -> str:
    """A rate to one decimal, or a dash where there is none."""
    return "-" if value is None else f"{value:.1f}"
