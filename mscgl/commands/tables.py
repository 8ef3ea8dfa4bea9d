"""A table as `learn` takes it: imported into a stream that lasts as long as the command."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from mscgl.base.configuration import Overrides, as_mapping
from mscgl.base.errors import InputError
from mscgl.base.problems import listed, quoted
from mscgl.base.terminal import Terminal
from mscgl.graphs.importers.proposing import propose
from mscgl.graphs.tables.frames import as_frame
from mscgl.graphs.tables.headers import Layout, MissingColumnError
from mscgl.importing import import_table, several
from mscgl.runs.inputs import is_rows
from mscgl.runs.sources import StreamSource

_INPUTS = ("text", "image", "column", "columns", "recipe")
_ROLES = ("id", "task", "split", "group", "time", "link_by")


@contextlib.contextmanager
def as_stream(
    source: Any,
    options: Mapping[str, Any],
    config: str | Path | None,
    settings: Overrides,
    terminal: Terminal,
) -> Iterator[StreamSource]:
    """`options` are those of `import_table`. A stream is given back as it is."""
    source = Path(source).expanduser() if isinstance(source, str | os.PathLike) else as_frame(source)
    if not is_rows(source):
        if options:
            raise InputError(
                f"{listed(f'--{name}'.replace('_', '-') for name in options)}: for a table, not a stream"
            )
        yield source
        return
    if not any(options.get(name) for name in _INPUTS):
        options = _proposed(source, options, terminal)
    own = {
        key: value
        for key, value in as_mapping(settings).items()
        if key.startswith(("data.", "encoders.", "downloads."))
    }
    with tempfile.TemporaryDirectory(prefix="mscgl-") as folder:
        imported = import_table(
            source, folder, config=config, settings=own, progress=terminal.progress, **options
        )
        for note in imported.notes:
            terminal.say(f"- {note}")
        yield folder


def _proposed(table: Path | pd.DataFrame, options: Mapping[str, Any], terminal: Terminal) -> dict[str, Any]:
    targets = [name for role in ("label", "tags", "number") for name in several(options.get(role) or ())]
    taken = [
        name for role in _ROLES for name in several(options.get(role, role if role in _ROLES[:3] else ()))
    ]
    layout = Layout(*(options.get(name) for name in ("sheet", "encoding", "header_rows")))
    pictures = Path(options["pictures"]) if options.get("pictures") else None
    try:
        found = propose(table, targets or ["label"], taken, layout, pictures, bool(options.get("download")))
    except MissingColumnError as error:
        raise InputError(f"{error}; name what to predict with --label, --tags or --number") from None
    if not (
        found.text
        or found.column
        or found.image
        or options.get("edges") is not None
        or options.get("interactions") is not None
    ):
        left = listed(f"{quoted(name)} ({reason})" for name, reason in found.left.items()) or "none"
        raise InputError(f"name the inputs with --text, --image or --column; the other columns are {left}")
    found.id = found.id * ("id" not in options)
    for note in found.notes():
        terminal.say(f"- {note}")
    return (
        {"text": found.text or "", "column": found.column, "image": found.image or ""}
        | ({"id": found.id} if found.id else {})
        | {name: one for name, one in options.items() if name not in _INPUTS}
    )
