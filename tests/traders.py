"""Traders who rate each other. Those who have lately been rated badly are distrusted next."""

import numpy as np
import pandas as pd

PERIODS = ("2012-01", "2012-07", "2013-01")


def ratings(traders=240, seed=0):
    """In each half year, a new fifth of the traders cheat, and are rated below 0."""
    random, parts, cheats = np.random.default_rng(seed), [], []
    for period in PERIODS:
        source, target = random.integers(traders, size=(2, 8 * traders))
        cheats.append(random.random(traders) < 0.2)
        weight = random.integers(1, 6, len(source)) * np.where(cheats[-1][target], -1, 1)
        time = pd.Timestamp(period) - pd.to_timedelta(random.integers(1, 170 * 86400, len(source)), "s")
        parts.append(pd.DataFrame({"source": source, "target": target, "weight": weight, "time": time}))
    tables = {
        period: pd.DataFrame({"id": range(traders), "days": random.integers(900, size=traders)}).assign(
            label=np.where(bad, "distrusted", "trusted")
        )
        for period, bad in zip(PERIODS, cheats, strict=True)
    }
    return pd.concat(parts, ignore_index=True), tables


def views(items=200, seed=0):
    """Items of four kinds, and a log in which each user keeps to one kind."""
    random, kinds = np.random.default_rng(seed), np.arange(items) % 4
    seen = np.arange(items).repeat(12)
    users = [
        f"u{kind}-{one}" for kind, one in zip(kinds[seen], random.integers(40, size=len(seen)), strict=True)
    ]
    return pd.DataFrame({"id": range(items), "label": np.array(list("abcd"))[kinds]}), pd.DataFrame(
        {"user": users, "item": seen}
    )
