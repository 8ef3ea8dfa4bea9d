"""A shop with every kind of input, and labels that look like markup, learned with tiny encoders."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import mscgl
from tests.shops import CHEAP
from tests.streams import COLOURS, FILLERS, WORDS, write_encoders

MARKUP = "<img src=x onerror=alert(1)>"
KINDS = ["fruit", "=tools", MARKUP, "water"]


def products(rows=240, seed=0):
    """Row i is of the kind i % 4, which its title, brand and range all tell. Departments take turns."""
    random, kinds = np.random.default_rng(seed), np.arange(rows) % 4
    return pd.DataFrame(
        {
            "sku": [f"p{seed}-{row}" for row in range(rows)],
            "department": [("home", "garden")[row // 4 % 2] for row in range(rows)],
            "kind": [KINDS[kind] for kind in kinds],
            "title": [
                " ".join([*random.choice(FILLERS, 3), *random.choice(WORDS[kind], 2)]) for kind in kinds
            ],
            "brand": [f"brand{kind}" for kind in kinds],
            "range": [f"range{kind}-{random.integers(3)}" for kind in kinds],
            "photo": [f"{kind}.png" for kind in kinds],
        }
    )


@dataclass(frozen=True)
class Shop:
    folder: Path
    table: pd.DataFrame

    @property
    def stream(self):
        return self.folder / "stream"

    @property
    def run(self):
        return self.folder / "run"

    def imported(self, table, stream):
        table.to_csv(self.folder / "export.csv", index=False)
        roles = {"id": "sku", "task": "department", "label": "kind", "text": "title", "image": "photo"}
        mscgl.import_table(self.folder / "export.csv", stream, **roles, column="brand", link_by="range")
        return stream


def learn_pictured_shop(folder, table):
    for kind, colour in enumerate(COLOURS):
        Image.new("RGB", (16, 16), colour).save(folder / f"{kind}.png")
    shop, settings = Shop(folder, table), {"members": [*CHEAP, "summary"], "encoders": write_encoders(folder)}
    mscgl.learn(shop.imported(table, shop.stream), shop.run, settings=settings, address="none", quiet=True)
    return shop
