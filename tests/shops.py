"""Generated catalogues, as DataFrames, and runs that have learned them in this process."""

import numpy as np
import pandas as pd

import mscgl

DEPARTMENTS = {
    "Kitchen": {
        "Mugs": "mug cup beaker stoneware latte",
        "Pans": "pan skillet wok frying saucepan",
        "Knives": "knife blade cleaver paring slicer",
        "Kettles": "kettle boiler whistling cordless urn",
    },
    "Garden": {
        "Spades": "spade shovel digging trowel fork",
        "Hoses": "hose nozzle sprinkler reel watering",
        "Seeds": "seeds tomato sowing packet heirloom",
    },
}
FILLERS = ["blue", "red", "large", "small", "classic", "pro", "value", "deluxe", "set", "new"]
CHEAP = ["words", "names", "features", "linear", "links", "labels"]


def products(rows=30, seed=0, without=(), only=None):
    """That many of each kind. A title has two of its kind's words; the price and brand say a little more."""
    random, table = np.random.default_rng(seed), []
    for department, kinds in DEPARTMENTS.items():
        for place, (kind, words) in enumerate(kinds.items()):
            for number in range(rows * (kind not in without and kind in (only or [kind]))):
                title = [
                    *random.choice(FILLERS, 2),
                    *random.choice(words.split(), 2),
                    f"x{random.integers(999)}",
                ]
                table.append(
                    {
                        "sku": f"{kind[:2]}-{seed}-{number}",
                        "department": department,
                        "title": " ".join(title),
                        "brand": f"Brand {(place + random.integers(2)) % 4}",
                        "price": f"{10 * (place + 1) + random.normal():.2f} €".replace(".", ","),
                        "kind": kind,
                    }
                )
    return pd.DataFrame(table).sample(frac=1, random_state=seed).reset_index(drop=True)


def learn_shop(folder, table, encoder="none", settings=None, **options):
    """Import the table as `folder/shop`, and learn it into `folder/run`."""
    columns = {"id": "sku", "task": "department", "label": "kind", "text": "title"} | options
    mscgl.import_table(table, folder / "shop", **columns)
    settings = {"encoders.text": str(encoder)} | (settings or {})
    return mscgl.learn(folder / "shop", folder / "run", settings=settings, address="none", quiet=True)


def store_bytes(run):
    return {path.name: path.read_bytes() for path in run.store.folder.iterdir()}
