"""The lines of McAuley's Amazon files, in their layouts of 2014, 2018 and 2023."""

import ast
import gzip
import io
import json
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from mscgl.base.errors import InputError
from mscgl.base.files import MIB, text_lines
from mscgl.base.problems import count, listed
from mscgl.graphs.encoders.features import Progress
from mscgl.graphs.importers.markup import without_markup
from mscgl.graphs.tables.opening import MAX_EXPANSION

_GIVE_UP_AFTER = 20
_MAX_LITERAL_ITEMS = 100_000
_FALLBACK_CHARACTERS = 1000


class Product(NamedTuple):
    id: str
    title: str
    about: str
    """The brand and the start of the description. Read only where it is needed, as most of a file is this."""
    paths: list[tuple[str, ...]]
    """Category paths, from the department down."""
    picture: str
    also_viewed: list[str]
    also_bought: list[str]


def read_records(path: Path, notes: list[str], progress: Progress) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each line's number and object, streamed. Unreadable lines are left out, and noted at the end."""
    unreadable, good, unpacked, number = [], 0, 0, 0
    try:
        with path.open("rb") as packed:
            size = path.stat().st_size
            binary: Any = gzip.GzipFile(fileobj=packed) if packed.peek(2)[:2] == b"\x1f\x8b" else packed
            file: IO[str] = io.TextIOWrapper(binary, encoding="utf-8-sig")
            for number, line in enumerate(text_lines(file, path), 1):
                unpacked += len(line)
                if unpacked > 64 * MIB and binary is not packed and unpacked > MAX_EXPANSION * packed.tell():
                    raise InputError(f"{path}: unpacks past the limit of {MAX_EXPANSION} times its size")
                if number % 5000 == 0 and size:
                    progress(f"Reading {path.name}", min(packed.tell(), size - 1), size)
                if isinstance(record := _parse(line), dict):
                    good += 1
                    yield number, record
                elif line.strip():
                    unreadable.append(number)
                    if not good and len(unreadable) == _GIVE_UP_AFTER:
                        break
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(
            f"{path}, line {number + 1}: damaged or cut short ({error}); download it again"
        ) from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    progress(f"Reading {path.name}", size, size)
    if not good:
        raise InputError(f"{path}, line {(unreadable or [1])[0]}: expected one {{...}} record a line")
    if unreadable:
        notes.append(
            f"{path.name}: left out {count(len(unreadable), 'unreadable line')}: "
            + listed(map(str, unreadable))
        )


def _parse(line: str) -> Any:
    """JSON, or the Python literal of 2014, which is parsed and never run."""
    if line.isspace():
        return None
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        if line.count(",") > _MAX_LITERAL_ITEMS:  # its syntax tree would take a thousand times its size
            return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(line.strip())
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def plain(text: str) -> str:
    """Text without HTML tags, entities or runs of spaces."""
    return " ".join(without_markup(text.encode(errors="ignore").decode()).split())


def product_id(record: dict[str, Any]) -> str:
    """In 2023 a review's `asin` names a variant, and `parent_asin` the product."""
    value = record.get("parent_asin") or record.get("asin")
    return plain(str(value)) if isinstance(value, str | int) else ""


def reviewer(record: dict[str, Any]) -> str:
    return str(record.get("user_id") or record.get("reviewerID") or "")


def to_product(record: dict[str, Any], describe: bool) -> Product:
    """One layout for the three. A field of an unexpected type counts as absent."""
    title = plain(" ".join(_strings(record.get("title"))))
    if "getTime()" in title or title.endswith('" />'):  # the 2018 crawl kept pieces of the page as titles
        title = ""
    about = ""
    if describe or not title:
        pieces = _strings(record.get("brand") or record.get("store")) + _strings(record.get("description"))
        about = plain(". ".join(piece for piece in pieces if piece.strip()))[:_FALLBACK_CHARACTERS].strip()
    categories: Any = record.get("category") or record.get("categories")
    nested = isinstance(categories, list) and all(isinstance(path, list) for path in categories)
    paths = [
        tuple(filter(None, map(plain, _strings(path)))) for path in (categories if nested else [categories])
    ]
    related = record["related"] if isinstance(record.get("related"), dict) else {}
    return Product(
        product_id(record),
        title,
        about,
        [path for path in paths if path],
        _picture(record),
        _strings(related.get("also_viewed") or record.get("also_view") or record.get("also_viewed")),
        _strings(related.get("also_bought") or record.get("also_buy") or record.get("bought_together")),
    )


def _strings(value: Any) -> list[str]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]


def _picture(record: dict[str, Any]) -> str:
    images = record["images"] if isinstance(record.get("images"), list) else []
    shown = sorted(
        (one for one in images if isinstance(one, dict)), key=lambda one: one.get("variant") != "MAIN"
    )
    fields = [one.get(size) for one in shown[:1] for size in ("large", "hi_res", "thumb")]
    fields += [record.get(name) for name in ("imUrl", "imageURLHighRes", "imageURL", "image")]
    return next((plain(url) for field in fields for url in _strings(field) if url), "")
