"""Small generated task folders and encoders, for the tests of every layer."""

import csv
import json
from pathlib import Path

import numpy as np
from PIL import Image

WORDS = [
    ["apple", "pear", "plum", "cherry"],
    ["hammer", "saw", "drill", "nail"],
    ["violin", "flute", "drum", "harp"],
    ["river", "lake", "sea", "pond"],
]
FILLERS = ["the", "a", "new", "old", "small", "large"]
COLOURS = [(220, 40, 40), (40, 40, 220), (40, 200, 40), (230, 220, 40)]


def write_csv(path, columns):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])


def write_task(
    folder,
    *,
    nodes=80,
    classes=2,
    widths=None,
    raw=(),
    degree=3,
    split=True,
    labelled=True,
    signal=2.0,
    seed=0,
):
    """Write a learnable task and return its folder. Node i has the id `n{i}` and class i % classes.

    classes: a count, or the labels. widths: {modality: width} of the .npy files; by default text 12 and image
    8, or none if `raw` is given. raw: any of "text" and "image", as columns (four classes at most). degree:
    edges per node, 80% of them inside its class; 0 writes no edges file. signal: the distance of a class's
    centre from the origin, in standard deviations of the noise. The centres depend on the labels and not on
    the seed, so another seed gives unseen nodes of the same task.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(seed)
    names = [f"c{k}" for k in range(classes)] if isinstance(classes, int) else list(classes)
    labels = np.arange(nodes) % len(names)
    columns = {"id": [f"n{i}" for i in range(nodes)]}
    if "text" in raw:
        columns["text"] = [
            " ".join([*random.choice(FILLERS, random.integers(1, 4)), *random.choice(WORDS[k], 3)])
            for k in labels
        ]
    if "image" in raw:
        (folder / "pictures").mkdir(exist_ok=True)
        columns["image"] = [f"pictures/{i}.png" for i in range(nodes)]
        for name, k in zip(columns["image"], labels, strict=True):
            pixels = random.normal(COLOURS[k], 30, (16, 16, 3)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(folder / name)
    if labelled:
        columns["label"] = [names[k] for k in labels]
    if labelled and split:
        columns["split"] = [("train", "val", "train", "test")[i // len(names) % 4] for i in range(nodes)]
    write_csv(folder / "nodes.csv", columns)

    if widths is None:
        widths = {} if raw else {"text": 12, "image": 8}
    for modality, width in widths.items():
        fixed = np.random.default_rng(list("|".join([modality, *names]).encode()))
        centres = fixed.normal(size=(len(names), width))
        centres -= centres.mean(axis=0)
        centres *= signal / np.linalg.norm(centres, axis=1, keepdims=True).clip(1e-9)
        features = centres[labels] + random.normal(size=(nodes, width))
        np.save(folder / f"{modality}.npy", features.astype(np.float32))

    if degree:
        sources = np.repeat(np.arange(nodes), degree)
        targets = random.integers(nodes, size=len(sources))
        alike = targets - labels[targets] + labels[sources]
        targets = np.where((random.random(len(sources)) < 0.8) & (alike < nodes), alike, targets)
        write_csv(
            folder / "edges.csv", {"source": [f"n{i}" for i in sources], "target": [f"n{i}" for i in targets]}
        )
    return folder


def write_stream(folder, tasks=3, *, seed=0, **options):
    """Write the tasks `1-task`, `2-task`, ... and return the stream's folder.

    tasks: a count, or for each task a dict of `write_task`'s options, which override `options`.
    """
    for number, own in enumerate([{}] * tasks if isinstance(tasks, int) else tasks, 1):
        chosen = {"seed": seed + number, "classes": 2} | options | own
        if isinstance(chosen["classes"], int):
            chosen["classes"] = [f"t{number}c{k}" for k in range(chosen["classes"])]
        write_task(Path(folder) / f"{number}-task", **chosen)
    return Path(folder)


def make_task(folder, **options):
    """A `Task` in memory, with ready features. Takes `write_task`'s options."""
    from mscgl.graphs.encoders.features import EncoderSettings, encode_task
    from mscgl.graphs.folders.reading import read_task
    from mscgl.graphs.folders.settings import DataSettings

    return encode_task(read_task(write_task(folder, **options), DataSettings(), 0), EncoderSettings())


def write_text_encoder(folder, width=16, seed=0):
    """A one-layer BERT with random weights that knows the words of `write_task`."""
    from safetensors.numpy import save_file
    from tokenizers import BertWordPieceTokenizer

    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *FILLERS, *(w for group in WORDS for w in group)]
    (folder / "vocab.txt").write_text("\n".join(words))
    BertWordPieceTokenizer({word: at for at, word in enumerate(words)}).save(str(folder / "tokenizer.json"))
    config = {"model_type": "bert", "vocab_size": len(words), "hidden_size": width, "num_hidden_layers": 1}
    config |= {"num_attention_heads": 2, "intermediate_size": width, "max_position_embeddings": 32}
    (folder / "config.json").write_text(json.dumps(config))
    random, layer = np.random.default_rng(seed), "encoder.layer.0"
    weights = {
        f"embeddings.{name}_embeddings.weight": random.normal(0, 0.02, (rows, width))
        for name, rows in {"word": len(words), "position": 32, "token_type": 2}.items()
    }
    for name in ("embeddings", f"{layer}.attention.output", f"{layer}.output"):
        weights[f"{name}.LayerNorm.weight"] = random.normal(1, 0.1, width)
        weights[f"{name}.LayerNorm.bias"] = random.normal(0, 0.1, width)
    attention = [f"attention.{name}" for name in ("self.query", "self.key", "self.value", "output.dense")]
    for name in (*attention, "intermediate.dense", "output.dense"):
        weights[f"{layer}.{name}.weight"] = random.normal(0, 0.15, (width, width))
        weights[f"{layer}.{name}.bias"] = random.normal(0, 0.1, width)
    weights = {name: values.astype(np.float32) for name, values in weights.items()}
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder


def write_picture_encoder(folder, width=12, seed=0):
    """A one-layer ViT with random weights, in timm's layout."""
    import timm
    import torch
    from safetensors.torch import save_file

    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    arguments = {"img_size": 16, "patch_size": 8, "embed_dim": width, "depth": 1, "num_heads": 2}
    arguments["global_pool"] = "avg"
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = timm.create_model("vit_tiny_patch16_224", num_classes=0, **arguments)
    save_file(model.state_dict(), folder / "model.safetensors")
    inputs = {"input_size": [3, 16, 16], "mean": [0.5] * 3, "std": [0.5] * 3, "num_classes": 0}
    config = {"architecture": "vit_tiny_patch16_224", "model_args": arguments, "pretrained_cfg": inputs}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def write_encoders(folder):
    """Both tiny encoders, as the values of `EncoderSettings`: {"text": folder, "image": folder}."""
    return {
        "text": str(write_text_encoder(Path(folder) / "bert")),
        "image": str(write_picture_encoder(Path(folder) / "vit")),
    }


def write_hub_cache(folder, names):
    """Tiny encoders under those names, by kind, as if they had been downloaded."""
    commit = "0" * 40
    for kind, write in {"text": write_text_encoder, "image": write_picture_encoder}.items():
        model = folder / f"models--{names[kind].replace('/', '--')}"
        write(model / "snapshots" / commit)
        (absent := model / ".no_exist" / commit).mkdir(parents=True)
        (absent / "modules.json").touch()
        (model / "refs").mkdir()
        (model / "refs" / "main").write_text(commit)
    return folder
