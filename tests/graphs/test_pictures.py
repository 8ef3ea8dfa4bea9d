import io
import os
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from mscgl.graphs.data.pictures import MAX_BYTES, PictureError, decode, read_picture

WHITE, GREY, RED = (255, 255, 255), (128, 128, 128), (255, 0, 0)


def saved(picture, format, **options):
    content = io.BytesIO()
    picture.save(content, format, **options)
    return content.getvalue()


@pytest.mark.parametrize(
    ("mode", "value", "format", "options", "colour"),
    [
        ("L", 128, "JPEG", {}, GREY),
        ("1", 1, "PNG", {}, WHITE),
        ("I;16", 128 * 257, "PNG", {}, GREY),
        ("I;16B", 128 * 257, "TIFF", {}, GREY),
        ("I", 128 * 257, "TIFF", {}, GREY),
        ("F", 0.5, "TIFF", {}, GREY),
        ("CMYK", (0, 255, 255, 0), "JPEG", {}, RED),
        ("RGBA", (0, 0, 0, 0), "PNG", {}, WHITE),
        ("LA", (0, 127), "PNG", {}, GREY),
        ("P", RED, "GIF", {}, RED),
        ("P", RED, "PNG", {"transparency": 0}, WHITE),
        ("RGB", RED, "WEBP", {"lossless": True}, RED),
        ("L", 128, "AVIF", {}, GREY),
    ],
)
def test_every_kind_of_picture_keeps_its_colour(mode, value, format, options, colour):
    picture = decode(saved(Image.new(mode, (8, 8), value), format, **options))
    assert picture.mode == "RGB"
    assert np.abs(np.asarray(picture).astype(int) - colour).max() <= 2


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_a_rotated_photo_is_set_upright(format):
    upright = Image.new("RGB", (16, 32), "white")
    upright.paste("black", (0, 0, 16, 16))
    exif = Image.Exif()
    exif[0x0112] = 6
    picture = decode(saved(upright.rotate(90, expand=True), format, exif=exif))
    assert picture.size == (16, 32)
    assert max(picture.getpixel((8, 4))) < 20 < 235 < min(picture.getpixel((8, 28)))


@pytest.mark.parametrize("side", [12_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side, recwarn):
    png = saved(Image.new("L", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    with pytest.raises(PictureError, match="past the limit of 128 million pixels"):
        decode(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])


def test_what_is_not_a_picture_gets_its_cause(tmp_path):
    (tmp_path / "large").touch()
    os.truncate(tmp_path / "large", MAX_BYTES + 1)
    for name, cause in (
        ("large", "past the limit of 100 MiB"),
        (".", "not a file"),
        ("no", "does not exist"),
    ):
        with pytest.raises(PictureError, match=cause):
            read_picture(tmp_path / name)
    with pytest.raises(PictureError, match="is not a picture"):
        decode(b"<html>")
