"""From the cells of a picture column, as shops write them, to pictures."""

import base64
import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from mscgl.base.errors import InputError
from mscgl.base.problems import count, quoted
from mscgl.graphs.data.pictures import is_url, locate
from mscgl.graphs.data.raw import Items, picture_items
from mscgl.graphs.encoders.features import Progress, silent
from mscgl.graphs.folders.recipe import Recipe
from mscgl.graphs.importers.downloads import download
from mscgl.graphs.importers.exports import Export
from mscgl.graphs.importers.settings import ImportSettings
from mscgl.graphs.tables.cells import picture_text
from mscgl.graphs.values.labels import NOTHING

_NONE = re.compile(r"(?i)no_selection|none|n/a|-|\[\s*\]|\{\}|")
_START = r"(?:https?:)?//(?:localhost|[\w-]+(?:\.[\w-]+)+)"
_QUOTED_URL = re.compile(rf"""(?i)["']({_START}[^"']*)["']""")
_LISTED = re.compile(r"""[\[{](?:'([^']*)'|"([^"]*)"|([^"',\]}]*)(?:,|.$))""")
"""The first item of a list as Python or PostgreSQL prints it."""
_NEXT_URL = re.compile(rf"(?i)(?<![\s,;|])[\s,;|]+(?={_START})|[\s,;|]$")
_NEXT_PATH = re.compile(
    r"(?i)(?<=\.(?:jpg|png|gif|bmp|tif))[\s,;|]|(?<=\.(?:jpeg|webp|tiff|avif))[\s,;|]|[;|\n]"
)
_EMBEDDED = re.compile(r"data:image/[\w.+-]+;base64,")


@dataclass(frozen=True)
class PictureFinder:
    """Where an export's pictures may be."""

    recipe: Recipe
    settings: ImportSettings
    folder: Path | None = None
    """The folder that paths start from, before the recipe's and the table's own."""
    open_paths: bool = True
    progress: Progress = silent

    def cells(self, export: Export) -> list[str | bytes]:
        """Each row's first picture: its bytes, its URL or its absolute path."""
        given = [Path(folder).absolute() for folder in (self.folder, self.recipe.pictures) if folder]
        starts = [[*given, path.absolute().parent] for path in export.files]
        cells = [first_picture(cell) for cell in export.cells["image"]]
        if self.open_paths:
            return [_path(cell, starts[file]) for cell, file in zip(cells, export.file, strict=True)]
        if named := [at for at, cell in enumerate(cells) if cell and isinstance(cell, str)]:
            cause = f"{quoted(self.recipe.image)} must hold the picture itself, not a path or a URL"
            raise InputError("\n".join(export.faults(named, lambda _: cause)))
        return cells

    def items(self, export: Export, notes: list[str]) -> Items:
        """The pictures, fetched if the recipe says so, and checked."""
        cells = self.cells(export)
        places = [at for at, cell in enumerate(cells) if isinstance(cell, str) and is_url(cell)]
        urls = [str(cells[at]) for at in places]
        fetched = [""] * len(urls)
        if urls and self.recipe.download:
            cache = self.settings.encoders.cache_folder
            fetched = download(urls, cache, self.settings.downloads, notes, self.progress)
        elif urls:
            notes.append(
                f"{count(len(urls), 'picture')} given by URL and not fetched, such as {quoted(urls[0])}; "
                "--download fetches them"
            )
        for at, path in zip(places, fetched, strict=True):
            cells[at] = path
        items, faults = picture_items(cells, Path(os.sep))

        def cause(at: int) -> str:
            if isinstance(cells[at], bytes):
                return f"the picture {faults[at]}"
            return f"picture {quoted(export.cells['image'][at])} {faults[at]} (read as {quoted(cells[at])})"

        lines = export.faults(list(faults), cause)
        if faults and not self.settings.data.unreadable_pictures_as_missing:
            advice = "to go on without these pictures, set data.unreadable_pictures_as_missing=true"
            raise InputError("\n".join([*lines, f"--pictures FOLDER says where paths start; {advice}"]))
        notes += [f"{count(len(faults), 'unreadable picture')}, treated as missing", *lines] if faults else []
        return items


def first_picture(cell: str | bytes) -> str | bytes:
    """Of a list in brackets or of URLs. A list of paths is split later, as a file may have such a name."""
    if isinstance(cell, bytes):
        return cell
    if _NONE.fullmatch(cell) or NOTHING.fullmatch(cell):
        return ""
    if start := _EMBEDDED.match(cell):
        try:
            return base64.b64decode(cell[start.end() :])
        except ValueError:
            return cell
    if cell.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            cell = picture_text(json.loads(cell))
    if cell.startswith(("[", "{", "<")):
        found = _QUOTED_URL.search(cell[:4096]) or _LISTED.match(cell)
        cell = next(filter(None, found.groups()), "") if found else cell
    if re.match(_START, cell, re.IGNORECASE):
        cell = _NEXT_URL.split(cell, maxsplit=1)[0]
        if cell.startswith("//"):  # a port of its own is seldom served with a certificate
            return ("http:" if re.match(r"//[^/]*:(?!443\b)", cell) else "https:") + cell
    return cell


def _path(cell: str | bytes, starts: Sequence[Path]) -> str | bytes:
    """The first reading that is a file. Magento's paths start with a slash, which stands for its folder."""
    if not cell or isinstance(cell, bytes) or is_url(cell):
        return cell
    if cell.startswith("file:///"):
        cell = url2pathname(urlsplit(cell).path)
    names = [cell, _NEXT_PATH.split(cell, maxsplit=1)[0].strip()]
    paths = [locate(start, form) for name in names for start in starts for form in (name.lstrip("/\\"), name)]
    if found := next(filter(os.path.isfile, paths), None):
        return found
    return locate(starts[0], names[-1].lstrip("/\\") if len(starts) > 1 else names[-1])
