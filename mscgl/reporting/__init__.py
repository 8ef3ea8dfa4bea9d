"""`report`: one HTML file, which needs no network, for a folder that a command has written."""

from pathlib import Path

from mscgl.base.errors import InputError
from mscgl.graphs.folders.streams import task_name
from mscgl.reporting import comparison_page, multitask_page, run_page
from mscgl.reporting.pages import write_page
from mscgl.runs.remote import run_folder

_PAGES = {"run": run_page, "multitask": multitask_page, "comparison": comparison_page}


def report(folder: str | Path) -> Path:
    """Write `report.html` into the folder of a `learn`, a `compare` or a `multitask`, and return its path."""
    folder = run_folder(folder)
    for template, page in _PAGES.items():
        if (content := page.read(folder)) is not None:
            write_page(folder / "report.html", template, task_name(folder), **content)
            return folder / "report.html"
    raise InputError(f"{folder} holds no results of learn, compare or multitask")
