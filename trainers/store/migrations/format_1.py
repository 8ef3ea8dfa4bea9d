"""Open a store that release 0.1 wrote. Nothing else knows of format 1.

It kept a task's network, linear path and blend in one file. That is split here, in memory; the first
change to the store writes the parts. Its rows were not recorded, so no new task starts from its weights.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mscgl.base.configuration import read_yaml
from mscgl.graphs.data.arrays import Arrays
from mscgl.models.gnn.architecture import Architecture
from mscgl.trainers.store.manifest import FileRecord, Manifest

_BLENDS = 3


def converted(
    store: dict[str, Any],
    folder: Path,
    read: Callable[[FileRecord], Arrays],
    hold: Callable[[Arrays], FileRecord],
) -> Manifest:
    """`store` is the old manifest's content, and `hold` takes the arrays of a new file."""
    config = folder.parent / "config.yaml"
    reading = dict(read_yaml(config).get("data", {})) if config.exists() else {}
    tasks = [_task(task, read(FileRecord(**task["file"])), reading, hold) for task in store["tasks"]]
    for place, task in enumerate(tasks):
        linear = sum(
            one["members"]["links"]["file"].numbers for one in tasks[: place + 1] if "links" in one["members"]
        )
        task["network_parameters"] = max(0, task["stored_parameters"] - linear)
    blocks = {name: block | {"taught": None} for name, block in store["blocks"].items()}
    return Manifest.model_validate(
        {"generation": store["generation"], "version": 1, "tasks": tasks, "blocks": blocks}
    )


def _task(
    task: dict[str, Any], own: Arrays, reading: dict[str, Any], hold: Callable[[Arrays], FileRecord]
) -> dict[str, Any]:
    card = dict(task["card"])
    architecture = card.pop("architecture")
    spec = {
        "networks": [{"architecture": architecture}],
        "model": card.pop("model"),
        "classes": len(card["classes"]),
    }
    scalings = {key: value for key, value in own.items() if key.startswith(("mean.", "scale."))}
    scalings |= {f"limit.{name}": np.array([np.inf]) for name in card["inputs"]}
    network = {key: value for key, value in own.items() if key.startswith(("network.", "units."))}
    linear = {key.removeprefix("linear."): value for key, value in own.items() if key.startswith("linear.")}
    members = {"network": {"file": hold(scalings | network), "spec": spec, "blocks": task["blocks"]}}
    if linear:
        members["links"] = {"file": hold(scalings | linear), "spec": {"kinds": []}}
    blend = {
        f"weights.{name}": np.full((_BLENDS, 1), weight)
        for name, weight in zip(members, own["blend"], strict=True)
    }
    blend |= {
        "offsets": own["offsets"],
        "settled": np.array([len(own["offsets"])]),
        "curvature": np.zeros((_BLENDS, len(members), len(members))),
        "record": np.empty((3, 0), np.float32),
    }
    card |= {
        "outputs": range(len(card["classes"])),
        "linked": True,
        "reading": reading,
        "search": card["fingerprint"],
        "architecture": str(Architecture.model_validate(architecture)),
        "dense_network": card["dense_parameters"] - sum(array.size for array in linear.values()),
    }
    return {
        "card": card,
        "generation": task["generation"],
        "members": members,
        "blend": hold(blend),
        "rows": None,
        "taught": None,
        "stored_parameters": task["stored_parameters"],
    }


def measurement(values: Any) -> Any:
    """It had the whole confusion matrix, and not its cells."""
    if isinstance(values, dict) and "confusions" not in values and "confusion" in values:
        matrix = np.array(values["confusion"])
        return values | {"confusions": np.column_stack([np.argwhere(matrix), matrix[matrix > 0]]).tolist()}
    return values
