"""Three small tasks from Tabler Icons (MIT; see LICENSE.txt), built by scripts/build_demo.py.

Names are the text, and shared tags give the edges. Tags partly give the category away, so this shows the
product at work and is no evidence of its accuracy.
"""

import zipfile
from importlib.resources import files
from pathlib import Path

ENCODERS = {
    "text": "sentence-transformers/all-MiniLM-L6-v2",
    "image": "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k",
}
"""Small enough for a first try on a laptop."""


def unpack(folder: Path) -> Path:
    """Write the demo stream into `folder`, and return that."""
    with (files(__name__) / "tabler.zip").open("rb") as file, zipfile.ZipFile(file) as archive:
        archive.extractall(folder)
    return folder
