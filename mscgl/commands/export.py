"""`export`: a task's networks as a program that loads with torch alone."""

import io
import json
from pathlib import Path

from mscgl.base.errors import InputError
from mscgl.base.files import write_atomically
from mscgl.base.terminal import Terminal
from mscgl.runs.folder import open_store, protect
from mscgl.runs.remote import run_folder


def export(run: str | Path, task: str, out: str | Path, *, quiet: bool = True) -> Path:
    """Write a `torch.export` program of the task's networks, weighed as in its blend, and give its path.

    It takes `({modality: raw features}, edge_index)`, and then `edge_type`, `edge_weight` and `edge_time` if
    it reads them. It gives logits for the sorted classes. The extra file `mscgl.json` names all those.
    """
    folder, path = run_folder(run), Path(out).expanduser()
    store = open_store(folder)
    protect([out], folder, [])
    if path.suffix != ".pt2":
        raise InputError(f"--out {out}: torch loads a program from a file whose name ends in .pt2")
    card = store.manifest().task(task).card

    # Imported here, so that bad input is answered before torch loads.
    import torch

    from mscgl.trainers.inference.exporting import Exported
    from mscgl.trainers.inference.predictor import Predictor

    module = Exported(Predictor(store.load(task)))
    described = {
        "features": {
            name: {"width": width} | card.sources[name].model_dump(mode="json", exclude_defaults=True)
            for name, width in module.widths.items()
        },
        "arguments": ["features", "edge_index", *module.further],
        "kinds": card.kinds,
        "classes": module.outputs,
    }
    program = module.program()
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it names this machine's folders
    torch.export.save(program, content := io.BytesIO(), extra_files={"mscgl.json": json.dumps(described)})
    write_atomically(path, content.getvalue())
    arguments = ", ".join(described["arguments"])
    Terminal(quiet).say(f"Wrote {out}. It takes {arguments}, and gives {len(module.outputs)} logits a node.")
    return path
