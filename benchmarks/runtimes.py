"""The default encoders beside ONNX Runtime and OpenVINO, on one thread, in single precision and in int8.

    OMP_NUM_THREADS=1 python benchmarks/runtimes.py products.csv title photo

int8 is dynamic, as a user's first rows cannot calibrate it for the later ones. Changes are relative to the
length of a row's features. ONEDNN_MAX_CPU_ISA=AVX2 imitates an older CPU, for all but ONNX Runtime.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import timm
import torch
from PIL import Image
from transformers import AutoModel

from mscgl.graphs.data.pictures import decode
from mscgl.graphs.encoders.features import EncoderSettings, source_for
from mscgl.graphs.encoders.files import encoder_folder
from mscgl.graphs.encoders.text import TextEncoder
from mscgl.graphs.encoders.vision import PictureEncoder

Run = Callable[[np.ndarray], np.ndarray]
_TOKENS_AT_ONCE = 512


class MeanState(torch.nn.Module):
    """Of texts of one length, so that no runtime pays for padding."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.model = AutoModel.from_pretrained(folder, attn_implementation="eager").eval()

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.model(ids).last_hidden_state.mean(1)


def runtimes(module: torch.nn.Module, example: np.ndarray, axes: list[int]) -> Iterator[tuple[str, Run]]:
    # Each reports to its makers as it is imported, unless it is stopped first.
    os.environ["ORT_DISABLE_TELEMETRY"], sys.modules["openvino_telemetry"] = "1", None
    import onnxruntime
    import openvino
    from onnxruntime.quantization import quantize_dynamic

    with tempfile.TemporaryDirectory() as scratch:
        files = {"float32": Path(scratch, "plain.onnx"), "int8": Path(scratch, "int8.onnx")}
        shapes = {"x": {axis: f"axis{axis}" for axis in axes}}
        torch.onnx.export(
            module,
            (torch.tensor(example),),
            files["float32"],
            input_names=["x"],
            dynamic_axes=shapes,
            dynamo=False,
        )
        quantize_dynamic(files["float32"], files["int8"], ["MatMul"], per_channel=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        one_thread = {
            "INFERENCE_NUM_THREADS": 1,
            "INFERENCE_PRECISION_HINT": "f32",
            "ENABLE_CPU_PINNING": False,
        }
        for precision, path in files.items():
            session = onnxruntime.InferenceSession(path, options)
            yield f"ONNX Runtime, {precision}", lambda x, session=session: session.run(None, {"x": x})[0]
            compiled = openvino.compile_model(path, "CPU", one_thread)
            yield f"OpenVINO, {precision}", lambda x, compiled=compiled: compiled(x)[0]


def compare(kind: str, ways: dict[str, Run], batches: list[np.ndarray]) -> None:
    """The first way is the reference."""
    reference = None
    for name, run in ways.items():
        run(batches[0])
        started = time.process_time()
        found = [run(batch) for batch in batches]
        each = 1e3 * (time.process_time() - started) / sum(map(len, batches))
        reference = np.vstack(found) if reference is None else reference
        some = slice(None, None, max(1, len(batches) // 5))
        alone = np.vstack([run(batch[:1]) for batch in batches[some]])
        errors = (
            _change(np.vstack(found), reference),
            _change(alone, np.array([one[0] for one in found[some]])),
        )
        print(
            f"| {kind} | {name} | {each:.1f} | {errors[0].mean():.0e} | {errors[1].max():.0e} |", flush=True
        )


def _change(found: np.ndarray, reference: np.ndarray) -> np.ndarray:
    return np.linalg.norm(found - reference, axis=1) / np.linalg.norm(reference, axis=1)


def titles(texts: list[str]) -> None:
    source = source_for("text", EncoderSettings())
    folder = encoder_folder(source)
    ours = TextEncoder(folder, source, "cpu", torch.float32).transformer
    rows = pd.Series(ours.tokenize([source.prompt + text for text in texts]))
    batches = [
        part
        for length, alike in rows.groupby(rows.map(len))
        for part in np.array_split(np.array(alike.tolist()), 1 + len(alike) * length // _TOKENS_AT_ONCE)
    ]
    ways = {"mscgl, float32": lambda x: torch.cat([*ours.states(x.tolist())]).mean(1).numpy()}
    compare("title", ways | dict(runtimes(MeanState(folder), batches[0], [0, 1])), batches)


def photos(paths: list[Path]) -> None:
    folder = encoder_folder(source_for("image", EncoderSettings()))
    ours = PictureEncoder(folder, "cpu", torch.float32)
    pixels = np.array([decode(one.read_bytes()).resize(ours.size, Image.Resampling.BICUBIC) for one in paths])
    x = ((torch.tensor(pixels) / 255 - ours.mean) / ours.std).permute(0, 3, 1, 2).contiguous().numpy()
    plain = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0).eval()
    ways = {
        "mscgl, float32": lambda x: ours.model(torch.tensor(x)).numpy(),
        "timm, float32": lambda x: plain(torch.tensor(x)).numpy(),
    }
    compare("photo", ways | dict(runtimes(plain, x[:1], [])), list(x[:, None]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("text")
    parser.add_argument("image")
    parser.add_argument("--rows", type=int, default=600, help="of titles, and a tenth as many photos")
    given = parser.parse_args()
    table = pd.read_csv(given.table).dropna(subset=[given.text, given.image])
    print("| Input | Runtime | CPU ms | Mean change from float32 | Largest change with the batch |")
    with torch.no_grad():
        titles(table[given.text][: given.rows].tolist())
        photos([given.table.parent / name for name in table[given.image][: given.rows // 10]])
