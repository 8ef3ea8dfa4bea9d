"""From a template and its values to one HTML file, which needs no network."""

import base64
import hashlib
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from mscgl.base.files import write_atomically
from mscgl.base.problems import count
from mscgl.base.terminal import percent
from mscgl.trainers.members.registry import READS

_PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_PAGES.filters |= {"percent": percent, "thousands": "{:,.0f}".format, "counted": count}
_PAGES.globals["reads"] = READS


def write_page(path: Path, template: str, name: str, **values: Any) -> None:
    """Every value is escaped, and the page's policy lets only its own script run."""
    script = (files(__package__) / "sorting.js").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    text = _PAGES.get_template(f"{template}.html").render(
        name=name, script=script, script_hash=digest, **values
    )
    write_atomically(path, text.encode(errors="replace"))
