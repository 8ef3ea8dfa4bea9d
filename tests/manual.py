"""Take the examples out of the manual, so that tests can run them."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def shell_lines(page):
    text = "".join(blocks(page, "(?:sh|console)")).replace("\\\n", "")
    return [line.removeprefix("$ ") for line in text.splitlines()]


def commands(page, verb=""):
    """The arguments of each `mscgl` command, in order."""
    return [
        shlex.split(line, comments=True)[1:] for line in shell_lines(page) if line.startswith(f"mscgl {verb}")
    ]


def shown(page, start):
    """The words of the page's one shell line that starts so."""
    (line,) = (line for line in shell_lines(page) if line.startswith(start))
    return shlex.split(line, comments=True)


def write_example(page, path):
    """The page's table, grown to a learnable size by repeating its rows under new ids and labels."""
    header, *rows = blocks(page, "csv")[0].splitlines()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([header, *(f"{n}{row}{n % 2}" for n in range(8) for row in rows)]))
    for name in re.findall(r"\w+/\w+\.(?:jpg|png)", "\n".join(rows)):
        (path.parent / name).parent.mkdir(exist_ok=True)
        Image.fromarray(np.full((8, 8), len(name), np.uint8)).save(path.parent / name)


def write_readme_tables(folder):
    for name in ("export.csv", "new.csv"):
        write_example("README.md", folder / name)
    gifts = {"sku": ["N1", "N2"], "title": ["A voucher", "Wrapping paper"], "photo": "", "kind": "Gifts"}
    pd.read_csv(folder / "new.csv")[:2].assign(**gifts).to_csv(folder / "corrections.csv", index=False)
