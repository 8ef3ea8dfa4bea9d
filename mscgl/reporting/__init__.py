"""`report`: one HTML file, which needs no network, for a folder that a command has written."""

from pathlib import Path

import jinja2

from mscgl.base.errors import InputError
from mscgl.base.files import write_atomically
from mscgl.base.terminal import percent
from mscgl.graphs.folders.streams import task_name
from mscgl.reporting import comparison_page, multitask_page, run_page


def report(folder: str | Path) -> Path:
    """Write `report.html` into the folder of a `learn`, a `compare` or a `multitask`, and return its path."""
    folder = Path(folder).expanduser()
    for template, page in {
        "run": run_page,
        "multitask": multitask_page,
        "comparison": comparison_page,
    }.items():
        if (content := page.read(folder)) is not None:
            pages = jinja2.Environment(
                loader=jinja2.PackageLoader(__name__, "."),
                autoescape=True,
                undefined=jinja2.StrictUndefined,
                trim_blocks=True,
                lstrip_blocks=True,
            )
            pages.filters |= {"percent": percent, "thousands": "{:,.0f}".format}
            text = pages.get_template(f"{template}.html").render(name=task_name(folder), **content)
            write_atomically(folder / "report.html", text.encode())
            return folder / "report.html"
    raise InputError(f"{folder} holds no results of learn, compare or multitask")
