"""What the encoders cost, and how well picture encoders tell classes apart.

python benchmarks/encoders.py text products.csv title
python benchmarks/encoders.py busy products.csv photo
python benchmarks/encoders.py pictures products.csv photo kind facebook/dinov2-small timm/resnet18.a1_in1k
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from mscgl.graphs.data.raw import Items, picture_items, text_items
from mscgl.graphs.data.task import Source
from mscgl.graphs.encoders.features import EncoderSettings, encode_items, source_for
from mscgl.graphs.encoders.files import encoder_folder


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    started = time.process_time()
    return function(*arguments), time.process_time() - started


def encode(items: Items, source: Source) -> np.ndarray:
    return encode_items(items, source, EncoderSettings(), cache=False).features.astype(np.float32)


def plain(source: Source, dtype: torch.dtype) -> Callable[[list[str]], np.ndarray]:
    """The usual way: transformers, on sorted batches of 96."""
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(encoder_folder(source))
    model = AutoModel.from_pretrained(encoder_folder(source), dtype=dtype)

    @torch.inference_mode()
    def batch(texts: list[str]) -> torch.Tensor:
        prompted = [source.prompt + text for text in texts]
        tokens = tokenizer(prompted, padding=True, truncation=True, max_length=128, return_tensors="pt")
        sums = (model(**tokens).last_hidden_state.float() * tokens.attention_mask[..., None]).sum(1)
        return torch.nn.functional.normalize(sums)

    return lambda texts: torch.cat([batch(texts[at : at + 96]) for at in range(0, len(texts), 96)]).numpy()


def text(options: argparse.Namespace) -> None:
    source = source_for("text", EncoderSettings())
    texts = sorted(pd.read_csv(options.table)[options.column].drop_duplicates()[: options.rows], key=len)
    ways = {
        "mscgl": lambda: lambda some: encode(text_items(pd.Series(some)), source),
        "transformers, bfloat16": lambda: plain(source, torch.bfloat16),
        "transformers, float32": lambda: plain(source, torch.float32),
    }
    print("| | Loading, CPU s | A text in bulk, ms | Alone, ms | Largest change with the batch |")
    for name, load in ways.items():
        run, loading = timed(load)
        loading += timed(run, ["."])[1]
        together, bulk = timed(run, texts)
        step = max(1, len(texts) // 50)
        alone, seconds = zip(*(timed(run, [one]) for one in texts[::step]), strict=True)
        change = np.linalg.norm(np.concatenate(alone) - together[::step], axis=1).max()
        cost = f"{loading:.1f} | {1e3 * bulk / len(texts):.1f} | {1e3 * np.mean(seconds):.1f}"
        print(f"| {name} | {cost} | {change:.1g} |", flush=True)


def busy(options: argparse.Namespace) -> None:
    """The CPU time of encoding pictures beside two busy processes, against that on an idle machine."""
    cells = pd.read_csv(options.table)[options.column].dropna()[: options.rows].tolist()
    (items, _), source = picture_items(cells, options.table.parent), source_for("image", EncoderSettings())
    encode(items, source)
    _, idle = timed(encode, items, source)
    others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(2)]
    try:
        _, beside = timed(encode, items, source)
    finally:
        for other in others:
            other.kill()
    print(f"{idle:.1f} CPU seconds when idle, and {beside:.1f} when busy: {beside / idle:.2f} times")


def pictures(options: argparse.Namespace) -> None:
    """Leave-one-out accuracy of kernel ridge, on rows that are not for testing."""
    table = pd.read_csv(options.table)
    table = table[table.split != "test"] if "split" in table else table
    table = table.sample(min(options.rows, len(table)), random_state=0)
    items, _ = picture_items(table[options.column].fillna("").tolist(), options.table.parent)
    targets = pd.get_dummies(table[options.label]).to_numpy(float)
    print("| Encoder | Accuracy | A picture, CPU ms |")
    for name in options.encoders:
        source = source_for("image", EncoderSettings(image=name))
        encode(Items("image", items.values[:1], items.keys[:1]), source)
        x, seconds = timed(encode, items, source)
        x = (x - x.mean(0)) / (x.std(0) + 1e-6)
        x /= np.linalg.norm(x, axis=1, keepdims=True)
        inverse = np.linalg.inv(np.exp(1.5 * (x @ x.T - 1)) + 0.3 * np.eye(len(x)))
        held_out = targets - inverse @ (targets - targets.mean(0)) / inverse.diagonal()[:, None]
        accuracy = (held_out.argmax(1) == targets.argmax(1)).mean()
        print(f"| {name} | {100 * accuracy:.1f} | {1e3 * seconds / len(x):.0f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for measure, rows in ((text, 2000), (busy, 150), (pictures, 400)):
        command = commands.add_parser(measure.__name__)
        command.add_argument("table", type=Path)
        command.add_argument("column")
        command.add_argument("--rows", type=int, default=rows)
        command.set_defaults(measure=measure)
    command.add_argument("label")
    command.add_argument("encoders", nargs="+")
    parsed = parser.parse_args()
    parsed.measure(parsed)
