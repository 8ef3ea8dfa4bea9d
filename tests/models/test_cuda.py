"""The CUDA kernels: on a GPU where there is one, and through Triton's interpreter and compiler anywhere."""

import copy
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from mscgl.models.gnn.constant import Constant
from mscgl.models.sparse import Adjacency, operations
from tests.gpu import needs_gpu, never_waiting
from tests.models.dense import PAIRS, gradients, make_cell, random_edges, star

needs_triton = pytest.mark.skipif(find_spec("triton") is None, reason="this torch came without Triton")


def agree(found, expected, pair):
    """Gradients are compared by norm, since rounding may give a near tie in `max` or relu to either side."""
    assert_close(
        found[0], expected[0], rtol=2e-3, atol=2e-3, check_device=False, msg=lambda text: f"{pair}: {text}"
    )
    for ours, exact in zip(found[1:], expected[1:], strict=True):
        assert (ours.cpu() - exact.cpu()).norm() <= 0.02 * exact.cpu().norm() + 1e-4, pair


def step(cell, matrices, h, graph):
    out = cell(h, graph, *matrices)
    inputs = [*matrices, *cell.parameters(), *([] if isinstance(h, Constant) else [h])]
    return out, *gradients(out, inputs)


def problem(pair, edges, nodes, width, literal=False):
    cell, matrices = make_cell(*pair, width, 24, literal)
    return cell, matrices, torch.randn(nodes, width, requires_grad=True), Adjacency.from_edges(edges, nodes)


def on_gpu(cell, matrices, h, graph):
    h, *matrices = (tensor.detach().cuda().requires_grad_() for tensor in [h, *matrices])
    return copy.deepcopy(cell).cuda(), matrices, h, graph.to("cuda")


def ordinary(pair, literal=False):
    return problem(pair, random_edges(190, 2_000), 200, 150, literal)


@needs_gpu
def test_every_cell_equals_the_cpu():
    for pair in PAIRS:
        for literal in (False, True):
            case = ordinary(pair, literal)
            agree(step(*on_gpu(*case)), step(*case), pair)


@needs_gpu
def test_a_hub_and_a_sampled_block_equal_the_cpu():
    for pair in PAIRS:
        cell, matrices, h, graph = problem(pair, star(100_000), 100_001, 8)
        for fanout in (None, 5):
            block, nodes = graph.block(torch.tensor([0, 9]), fanout, torch.Generator().manual_seed(0))
            case = cell, matrices, h[nodes].detach().requires_grad_(), block
            agree(step(*on_gpu(*case)), step(*case), pair)


@needs_gpu
def test_bfloat16_stays_near_float32():
    for pair in PAIRS:
        cell, matrices, h, graph = on_gpu(*ordinary(pair))
        with torch.autocast("cuda", torch.bfloat16):
            out = cell(h, graph, *matrices)
        rough = out, *gradients(out, matrices)
        for ours, exact in zip(rough, step(cell, matrices, h, graph)[:4], strict=True):
            assert (ours - exact).norm() < 0.1 * exact.norm(), pair


@needs_gpu
def test_a_step_never_waits_for_the_device():
    for pair in PAIRS:
        case = on_gpu(*ordinary(pair))
        step(*case)
        with never_waiting():
            step(*case)


@needs_gpu
def test_memory_stays_flat_over_many_trials():
    _, _, h, graph = on_gpu(*ordinary(PAIRS[0]))
    constant, held = Constant(h), []
    for _ in range(3):
        for pair in PAIRS:
            step(*on_gpu(*ordinary(pair))[:2], constant, graph)
        held.append(torch.cuda.memory_allocated())
    assert held[2] == held[1]


@needs_gpu
def test_trials_that_share_a_gpu_do_not_disturb_each_other():
    cases = [on_gpu(*ordinary(pair)) for pair in PAIRS]
    alone = [step(*case) for case in cases]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda case: step(*case), cases))
    for results in zip(together, alone, PAIRS, strict=True):
        agree(*results)


@needs_triton
@pytest.mark.parametrize("width", [1, None], ids=["width 1", "any width"])
def test_the_programs_compile_for_an_a100(width, tmp_path, monkeypatch):
    """Triton turns an argument that equals 1 into a constant, which makes a different program."""
    import triton
    from triton.backends.compiler import GPUTarget

    from mscgl.models.sparse import cuda, programs

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    constants = {"EDGES": cuda.EDGES, "COLUMNS": 16 if width else 128} | ({"width": 1} if width else {})
    kinds = dict.fromkeys(["offsets", "indices", "rows", "winners"], "*i32") | {
        "width": "i32",
        "count": "i32",
    }
    kinds |= dict.fromkeys(constants, "constexpr")
    for program in (programs.weighted_sum, programs.weighted_max, programs.edge_dot):
        signature = {name: kinds.get(name, "*fp32") for name in program.arg_names}
        source = triton.compiler.ASTSource(program, signature, constants)
        assert triton.compile(source, target=GPUTarget("cuda", 80, 32)).asm["cubin"]


@needs_triton
def test_the_interpreted_kernels_equal_the_cpu():
    """In a new process, because Triton chooses its interpreter when it is imported."""
    command = [sys.executable, "-m", "tests.models.test_cuda"]
    root = Path(__file__).parents[2]
    done = subprocess.run(
        command, cwd=root, env=os.environ | {"TRITON_INTERPRET": "1"}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


class NoValuesRead(TorchDispatchMode):
    """Fails on the operations that make the host wait for a GPU."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        assert not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(func.tags), func
        return func(*args, **(kwargs or {}))


def interpret():
    from mscgl.models.sparse import cuda

    assert operations._triton_or_portable(torch.device("cpu")) is cuda

    # Row 0 spans two tiles of entries, a width of 130 spans two of columns, and node 19 is isolated.
    edges = np.unique(np.hstack([star(18), random_edges(19, 8)]), axis=1)
    for pair in [("gat", "max"), ("mgat", "mlp")]:
        cell, matrices, h, graph = problem(pair, edges, 20, 130)
        block, nodes = graph.block(torch.tensor([4, 0, 19]))
        h = h[nodes].detach().requires_grad_()
        expected = step(cell, matrices, h, block)
        block._memo.clear()
        assert len(block.transposed.order) == len(block.rows)  # built once for a graph, before any step
        with mock.patch.object(operations, "kernels", lambda device: cuda), NoValuesRead():
            found = step(cell, matrices, h, block)
        assert_close(found, expected, rtol=1e-4, atol=1e-4)


if __name__ == "__main__":
    interpret()
