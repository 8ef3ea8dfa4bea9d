"""The launcher's files, read as Ray reads them. Nothing is launched, so these run in `make test`."""

import json
from pathlib import Path

import kubernetes_validate
import pytest
import ray
import typer
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from mscgl.cli import app
from mscgl.cluster import resources, runtime
from mscgl.search.resources import ResourceSettings

ROOT = Path(__file__).parents[2]
BY_SSH, CLOUD = "cluster.yaml", "examples/cluster-aws.yaml"


def prepared(name):
    return prepare_config(yaml.safe_load((ROOT / name).read_text()))


@pytest.mark.parametrize("name", [BY_SSH, CLOUD])
def test_it_meets_rays_schema_and_mounts_every_layer(name):
    config = prepared(name)
    validate_config(config)
    layers = {path.readlink().name for path in (ROOT / "mscgl").iterdir() if path.is_symlink()}
    assert layers and layers < set(config["file_mounts"].values())
    assert all((ROOT / source).exists() for source in config["file_mounts"].values())


def test_the_cloud_example_installs_and_guards_as_the_tested_file_does():
    tested, cloud = prepared(BY_SSH), prepared(CLOUD)
    for key in ("auth_mode", "file_mounts", "rsync_exclude", "rsync_filter", "worker_setup_commands"):
        assert cloud[key] == tested[key]
    assert "--dashboard-host=127.0.0.1 --disable-usage-stats" in cloud["head_start_ray_commands"][-1]


@pytest.mark.parametrize(("name", "gpus"), [(BY_SSH, 0), (CLOUD, 0.25)])
def test_trials_ask_for_gpus_that_the_autoscaler_has_yet_to_start(name, gpus, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(runtime, "_own_ray", False)
    monkeypatch.setattr(ray, "nodes", lambda: [{"Alive": True, "Resources": {"memory": 1.0}}])
    runtime.launcher_file().write_text(json.dumps(prepared(name)))
    request = resources.request_for(ResourceSettings())
    assert request.gpus == gpus
    assert resources.concurrency(ResourceSettings(), request) == 1


def test_the_ray_jobs_pods_meet_kubernetes_schema_and_its_command_is_ours():
    job = yaml.safe_load((ROOT / "examples/kuberay.yaml").read_text())["spec"]
    cluster = job["rayClusterSpec"]
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        pod = {"apiVersion": "v1", "kind": "Pod", **group["template"]}
        kubernetes_validate.validate(pod, "1.34", strict=True)
    pod["spec"]["containers"][0]["resource"] = {}
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(pod, "1.34", strict=True)
    assert f"ray=={cluster['rayVersion']}" in (ROOT / "constraints.txt").read_text().split()
    _, verb, *arguments = job["entrypoint"].split()
    parsed = typer.main.get_command(app).commands[verb].make_context(verb, arguments)
    assert parsed.params["preset"] == "search"
