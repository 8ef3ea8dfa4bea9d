"""Generated catalogues on which a model is about 80% right, and knows when: what `--accept` is for."""

import itertools

import numpy as np
import pandas as pd

import mscgl

_SYLLABLES = ["".join(pair) for pair in itertools.product("bdfgklmnprstvz", "aeiou")]
WORDS = ["".join(word) for word in np.random.default_rng(0).choice(_SYLLABLES, (6000, 3))]
SIZES = [" 250 g", " 1 kg", ", mini", " - Family Box"]


def titles(rows, seed, shares=(1,) * 8, first=0, telling=0.55):
    """Of a title's four words, each is its class's, the next class's or nobody's. A fifth is its own."""
    random = np.random.default_rng(seed)
    labels = random.choice(len(shares), rows, p=np.divide(shares, sum(shares)))
    owners = first + (labels[:, None] + (random.random((rows, 4)) < 0.2)) % len(shares)
    words = np.where(
        random.random((rows, 4)) < telling,
        12 * owners + random.integers(12, size=(rows, 4)),
        random.integers(5000, 5200, (rows, 4)),
    )
    words = np.column_stack([words, random.integers(5200, 6000, rows)])
    return pd.DataFrame(
        {
            "id": [f"{seed}-{first}-{row}" for row in range(rows)],
            "text": [" ".join(WORDS[word] for word in row) for row in words],
            "label": [f"c{first + label}" for label in labels],
        }
    )


def in_sizes(rows, sizes=SIZES):
    return pd.concat(
        [rows.assign(id=rows["id"] + size, text=rows["text"] + size) for size in sizes], ignore_index=True
    )


def learn(folder, table, relearn=(), shrink=False, **options):
    """With no encoder, into `folder/run`. The task is `shop`, unless the table names tasks."""
    table = table if "task" in table else table.assign(task="shop")
    mscgl.import_table(table, folder / "stream", id="id", overwrite=True, **options)
    options = {"relearn": relearn, "shrink": shrink, "address": "none", "quiet": True}
    return mscgl.learn(folder / "stream", folder / "run", settings={"encoders.text": "none"}, **options)


def answers(run, rows, **options):
    found = run.predict(rows.drop(columns="label"), accept=0.95, **options).set_axis(rows.index)
    return found.assign(right=found["prediction"] == rows["label"])


def rates(run, rows, **options):
    """Accuracy, acceptance and precision, in percent."""
    found = answers(run, rows, **options)
    return 100 * np.array(
        [found["right"].mean(), found["accepted"].mean(), found["right"][found["accepted"]].mean()]
    )
