"""Small generated stand-ins for the public data that the benchmarks read, under the same names."""

import shutil

import numpy as np
import pandas as pd
from PIL import Image
from scipy import sparse

from tests import traders
from tests.multitask.proteins import make_tables, write_tables, write_tu
from tests.streams import COLOURS, FILLERS, WORDS, write_stream, write_task

PARTS = np.array(["train", "val", "train", "test"])


def products(rows=96, tasks=("all",), seed=0):
    """Row i is of class i % 4, which its text tells. The tasks take turns."""
    random, row = np.random.default_rng(seed), np.arange(rows * len(tasks))
    task = np.array(tasks)[row // 16 % len(tasks)]
    texts = [
        " ".join([*random.choice(FILLERS, 2), *random.choice(WORDS[at % 4], 2), f"x{random.integers(10**6)}"])
        for at in row
    ]
    labels = [f"{name} > {'ab'[at % 2]} > {WORDS[at % 4][0]}" for at, name in enumerate(task)]
    return pd.DataFrame(
        {"id": row, "task": task, "text": texts, "label": labels, "split": PARTS[row // 4 % 4]}
    ).assign(price=1 + row % 4 + random.random(len(row)).round(2), brand=[f"b{at % 3}" for at in row])


def links(nodes):
    """Each node is joined to two later ones of its class."""
    source = np.arange(nodes).repeat(2)
    return pd.DataFrame({"source": source, "target": (source + np.tile([4, 8], nodes)) % nodes})


def write_tables_in(folder, tables):
    for name, table in tables.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        table.to_csv(folder / name, index=False)


def named(table, **names):
    return table.rename(columns=names)


def write_catalogues(folder):
    basket = products(tasks=("Snacks & Branded Foods", "Cleaning & Household"))
    basket = basket.assign(sale_price=basket.price, market_price=2 * basket.price, rating=basket.id % 5)
    one, topics = products(), products(tasks=("a", "b"))
    write_tables_in(
        folder,
        {
            "bigbasket.csv": named(basket, task="category", label="type", text="product"),
            "food-german.csv": named(one, label="category", text="name"),
            "instacart.csv": named(
                products(tasks=("dairy eggs", "deli")), task="department", label="aisle", text="name"
            ),
            "fashion/products.csv": named(one, task="department", label="kind", text="title").assign(
                photo=[f"{at % 4}.png" for at in one.id]
            ),
            "beauty.csv": named(one, task="department", label="kind", text="title"),
            "beauty-links.csv": links(len(one)),
            "cora.csv": named(topics, label="topic")[["id", "text", "topic"]],
            "cora-links.csv": links(len(topics)),
        },
    )
    for kind, colour in enumerate(COLOURS):
        Image.new("RGB", (16, 16), colour).save(folder / f"fashion/{kind}.png")


def write_published(folder):
    one, (ratings, periods) = products(), traders.ratings(80)
    paths, tags = named(one, label="path"), [f"t{at % 2};u{at % 4}" for at in one.id]
    measures = ("income", "migration", "births", "deaths", "degrees", "unemployment", "margin")
    noise = np.random.default_rng(0).normal(size=(len(measures), len(one)))
    days = named(paths, text="name")[["id", "name", "price", "path"]]
    write_tables_in(
        folder,
        {
            "mwpd.csv.gz": named(paths, text="name", brand="description", task="shop_category").assign(
                url="u"
            ),
            "reuters.csv.gz": named(one, text="title", brand="body").assign(topics=tags),
            "films.csv": named(one, text="title").assign(genres=tags),
            "films-ratings.csv.gz": traders.views(len(one))[1].set_axis(["source", "target"], axis=1),
            "counties.csv": one[["id", "split"]].assign(
                **{name: one.price + row for name, row in zip(measures, noise, strict=True)}
            ),
            "counties-links.csv": links(len(one)),
            "lazada.csv": named(paths, text="title").assign(product=one.id),
            "shein.csv": named(paths, text="title"),
            "mercadona/1.csv": days[:64],
            "mercadona/2.csv": days,
            "traders/ratings.csv": ratings,
            **{f"traders/{period}.csv": table for period, table in periods.items()},
            **{
                f"banking77-{n}.csv": named(one, label="intent")[["text", "intent", "split"]] for n in (5, 10)
            },
        },
    )
    molecules = make_tables()
    graphs = molecules["graphs"]
    graphs["number"], graphs["split"] = (
        graphs.pop("label").factorize()[0] + noise[0, :40],
        PARTS[one.id[:40] % 4],
    )
    write_tables(folder / "esol", molecules)
    for name in ("computers", "facebook"):
        write_task(folder / name, widths={"words": 12})


def write_arrays(folder, nodes=96):
    labels, ends = np.arange(nodes) % 4, links(nodes).to_numpy()
    x = (np.eye(8)[labels] + np.random.default_rng(0).random((nodes, 8))).astype(np.float32)
    masks = {
        f"{part}_masks": np.tile(PARTS[np.arange(nodes) // 4 % 4] == part, (10, 1))
        for part in ("train", "val", "test")
    }
    np.savez(folder / "published/squirrel.npz", node_features=x, node_labels=labels, edges=ends, **masks)
    matrices = {"adj": sparse.csr_array((np.ones(len(ends)), ends.T)), "attr": sparse.csr_array(x)}
    parts = {
        f"{name}_{part}": getattr(matrix, part)
        for name, matrix in matrices.items()
        for part in ("data", "indices", "indptr", "shape")
    }
    (folder / "npz").mkdir()
    for name in ("cora", "amazon_computers"):
        np.savez(folder / f"npz/{name}.npz", labels=labels, **parts)


def write_data(folder):
    write_catalogues(folder / "catalogues")
    write_published(folder / "published")
    write_arrays(folder)
    write_task(folder / "structure/minesweeper", widths={"features": 7})
    write_stream(folder / "movie-eras", 2, classes=["old", "new"])
    for seed, name in enumerate(("1-horror-scifi", "3-action-thriller")):
        write_task(folder / "movie-genres" / name, classes=name.split("-")[1:], seed=seed)
    shutil.make_archive(folder / "tu/ENZYMES", "zip", write_tu(folder / "tu/files"))
    return folder
