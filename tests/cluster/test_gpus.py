"""How trials are put on GPUs, with stand-ins for what Ray and torch report."""

import pytest
import ray
import torch

from mscgl.base import devices
from mscgl.cluster import resources, runtime
from mscgl.cluster.worker import Envelope, Worker
from mscgl.search.resources import ResourceSettings


@pytest.fixture(params=["no driver", "no kernel for the card"])
def useless_gpu(request, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: request.param != "no driver")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", fail)
    devices._cuda_works.cache_clear()
    yield
    devices._cuda_works.cache_clear()


def test_a_gpu_that_torch_cannot_use_is_passed_over(useless_gpu, monkeypatch):
    assert (devices.usable_device(), devices.gpu_memory()) == ("cpu", [])
    monkeypatch.setattr(ray, "get_gpu_ids", lambda: [0])
    worker = Worker.__new__(Worker)
    worker.reset_config(
        {
            "threads": torch.get_num_threads(),
            "job": Envelope(lambda device: [device]),
            "plug-ins": Envelope({}),
        }
    )
    assert worker.step()["report"].take() == torch.device("cpu")


@pytest.mark.parametrize(
    ("chosen", "need", "workers"),
    [(None, 2, 4), (None, 7, 2), (None, 20, 1), (None, 30, 8), (1, 2, 1)],
)
def test_as_many_trials_share_a_gpu_as_it_holds(monkeypatch, chosen, need, workers):
    monkeypatch.setattr(runtime, "_own_ray", True)
    monkeypatch.setattr(ray, "nodes", lambda: [{"Alive": True, "Resources": {"CPU": 8, "GPU": 1}}])
    monkeypatch.setattr(resources, "gpu_memory", lambda: [24])
    settings = resources.fitted_to_gpus(ResourceSettings(gpus_per_trial=chosen), need)
    assert resources.request_for(settings).capacity() == workers
