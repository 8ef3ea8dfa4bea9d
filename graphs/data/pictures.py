"""Any picture that a catalogue holds, as upright RGB."""

import io
import math
import os
import stat
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from mscgl.base.errors import InputError
from mscgl.base.files import MIB, content_key

MAX_BYTES = 100 * MIB
MAX_PIXELS = 128_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM")
"""Named, because for some others Pillow starts an outside program."""
_SIDE = 1024
_TOO_MANY_BYTES = f"is past the limit of {MAX_BYTES // MIB} MiB"
_TOO_MANY_PIXELS = f"is past the limit of {MAX_PIXELS // 10**6} million pixels"


class PictureError(InputError):
    """Why one picture cannot be used, worded to follow its name."""


def is_url(cell: str) -> bool:
    return cell.lower().startswith(("http://", "https://"))


def locate(folder: Path, cell: str) -> str:
    """The path that a cell names, which may have been written on Windows."""
    return os.path.join(folder, cell.replace("\\", "/"))  # noqa: PTH118 (ten times quicker than Path)


def read_picture(path: str | Path | bytes) -> bytes:
    """A picture file's bytes, which may be given in place of its path."""
    if isinstance(path, bytes):
        if len(path) > MAX_BYTES:
            raise PictureError(_TOO_MANY_BYTES)
        return path
    try:
        status = Path(path).stat()
        if not stat.S_ISREG(status.st_mode):
            raise PictureError("is not a file")
        if status.st_size > MAX_BYTES:
            raise PictureError(_TOO_MANY_BYTES)
        return Path(path).read_bytes()
    except PictureError:
        raise
    except FileNotFoundError:
        raise PictureError("does not exist") from None
    except (OSError, ValueError) as error:
        raise PictureError(f"cannot be read: {getattr(error, 'strerror', error)}") from None


def _opened(content: bytes, at_least: int) -> Image.Image:
    """With only its header read."""
    Image.init()
    picture = Image.open(io.BytesIO(content), formats=[f for f in FORMATS if f in Image.OPEN])
    if picture.width * picture.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    picture.draft(None, (at_least, at_least))
    return picture


def decoded_pixels(content: bytes) -> int:
    """How many `decode` would hold, or 0 for what it would refuse at once."""
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        return math.prod(_opened(content, _SIDE).size)
    return 0


def decode(content: bytes, at_least: int = _SIDE) -> Image.Image:
    """Upright RGB, with white behind what is transparent. A JPEG may shrink to sides of `at_least`."""
    try:
        picture = _opened(content, at_least)
        picture.load()
        ImageOps.exif_transpose(picture, in_place=True)
        return _to_rgb(picture)
    except Image.DecompressionBombError:
        raise PictureError(_TOO_MANY_PIXELS) from None
    except UnidentifiedImageError:
        raise PictureError(f"is not a picture in one of {', '.join(FORMATS)}") from None
    except Exception as error:  # decoders raise many types for a damaged file
        raise PictureError(f"is damaged: {error}") from None


def _to_rgb(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith(("I", "F")):  # Pillow's own conversion clips these at 255
        values = np.nan_to_num(np.asarray(picture, dtype=np.float32))
        top = values.max()
        white = 65535 if top > 255 or ";16" in picture.mode else 1 if top <= 1 else 255
        picture = Image.fromarray((values * (255 / max(white, top))).clip(0, 255).round().astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("RGB")


def inspect_pictures(paths: Sequence[str | bytes]) -> list[bytes | PictureError]:
    """Decode each picture, several at once, and return its content key or what is wrong with it."""

    def inspect(path: str | bytes) -> bytes | PictureError:
        try:
            content = read_picture(path)
            decode(content, at_least=1)
        except PictureError as error:
            return PictureError(str(error))  # a fresh one, whose traceback does not keep the bytes alive
        return content_key(content)

    slices = (paths[start : start + 64] for start in range(0, len(paths), 64))
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        return list(chain.from_iterable(pool.map(lambda some: [inspect(path) for path in some], slices)))
