"""Build the demo stream that ships in the package, from Tabler Icons. Needs `npm`.

python scripts/build_demo.py
"""

import io
import json
import subprocess
import tarfile
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.feature_extraction.text import TfidfVectorizer

from mscgl.graphs.data.links import undirected
from mscgl.graphs.data.pictures import decode

VERSION = "3.48.0"
TASKS = {
    "1-life": "Buildings, E-commerce, Food, Games, Health, Map, Nature, Sport, Vehicles, Weather",
    "2-technology": "Charts, Communication, Computers, Database, Development, Devices, Media, Photography",
    "3-signs": "Arrows, Currencies, Design, Document, Math, Shapes, Symbols, System, Text",
}
PER_CLASS = 36
NEIGHBOURS = 5
SIDE = 112
TARGET = Path(__file__).parent.parent / "mscgl" / "demo_data"


def fetch(package: str) -> dict[str, bytes]:
    """The files of an npm package, by their path inside it."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["npm", "pack", "-s", f"{package}@{VERSION}"], cwd=folder, check=True)
        with tarfile.open(next(Path(folder).iterdir())) as archive:
            files = ((member.name, archive.extractfile(member)) for member in archive)
            return {name.removeprefix("package/"): file.read() for name, file in files if file}


def choose(icons: list[dict], category: str, random: np.random.Generator) -> list[dict]:
    """Some of a category's icons. The `-off` ones are left out, as each is another icon crossed out."""
    own = [icon for icon in icons if icon["category"] == category and not icon["name"].endswith("-off")]
    return [own[at] for at in random.permutation(len(own))[:PER_CLASS]]


def link(icons: list[dict]) -> np.ndarray:
    """Each icon to those whose tags are most like its own, rare tags counting most."""
    tags = TfidfVectorizer(analyzer=lambda icon: [str(tag).lower() for tag in icon["tags"]])
    weights = tags.fit_transform(icons)
    likeness = (weights @ weights.T).toarray().round(9)
    np.fill_diagonal(likeness, 0)
    nearest = np.argsort(-likeness, axis=1, kind="stable")[:, :NEIGHBOURS]
    pairs = np.stack([np.repeat(np.arange(len(icons)), NEIGHBOURS), nearest.ravel()])
    return undirected(pairs[:, likeness[pairs[0], pairs[1]] > 0])


def shrink(png: bytes) -> bytes:
    """Black on white, in 16 greys."""
    small = decode(png).convert("L").resize((SIDE, SIDE), Image.Resampling.LANCZOS).quantize(16)
    content = io.BytesIO()
    small.save(content, "PNG", optimize=True)
    return content.getvalue()


def main() -> None:
    described, drawn = fetch("@tabler/icons"), fetch("@tabler/icons-png")
    icons = list(json.loads(described["icons.json"]).values())
    random = np.random.default_rng(0)
    files: dict[str, bytes] = {}
    for folder, categories in TASKS.items():
        chosen = [icon for category in categories.split(", ") for icon in choose(icons, category, random)]
        chosen.sort(key=lambda icon: icon["name"])
        names = pd.Series([icon["name"] for icon in chosen])
        nodes = {
            "id": names,
            "text": names.str.replace("-", " "),
            "image": "icons/" + names + ".png",
            "label": [icon["category"] for icon in chosen],
        }
        edges = dict(zip(("source", "target"), names.to_numpy()[link(chosen)], strict=True))
        for stem, table in (("nodes", nodes), ("edges", edges)):
            files[f"{folder}/{stem}.csv"] = pd.DataFrame(table).to_csv(index=False).encode()
        files |= {f"{folder}/icons/{name}.png": shrink(drawn[f"icons/outline/{name}.png"]) for name in names}
        print(f"{folder}: {len(names)} icons, {len(edges['source'])} edges")

    credit = (
        f"The icons, names and categories in tabler.zip are from Tabler Icons {VERSION} (https://tabler.io/icons).\n"
        "The icons were made smaller, and the edges were derived from their tags.\n\n"
    )
    licence = credit.encode() + described["LICENSE"]
    (TARGET / "LICENSE.txt").write_bytes(licence)
    with zipfile.ZipFile(TARGET / "tabler.zip", "w") as archive:
        for name, content in {"LICENSE.txt": licence, **files}.items():
            entry = zipfile.ZipInfo(name)  # with no date, so that the same input gives the same bytes
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    main()
