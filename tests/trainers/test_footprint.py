import pytest

from mscgl.trainers.gnn import footprint
from mscgl.trainers.settings import ScaleSettings

V1 = "memory/{}memory.limit_in_bytes"


@pytest.mark.parametrize(
    ("groups", "files", "limits"),
    [
        ("0::/", {"memory.max": 7}, [7]),
        ("0::/jobs/mine", {"jobs/mine/memory.max": "max", "jobs/memory.max": 7, "other/memory.max": 1}, [7]),
        ("5:cpu:/other\n4:memory:/docker/abc\n0::/", {V1.format(""): 7, V1.format("other/"): 1}, [7]),
        ("4:memory:/slurm/job", {V1.format("slurm/job/"): 7, V1.format(""): 2**63}, [7, 2**63]),
        (None, {}, []),
    ],
    ids=["v2 container", "v2 service", "v1 container", "v1 job", "not Linux"],
)
def test_the_limits_of_cgroups_are_found(tmp_path, groups, files, limits):
    files = {f"sys/fs/cgroup/{name}": limit for name, limit in files.items()}
    for name, text in (files | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert list(footprint.cgroup_limits(tmp_path)) == limits


def test_the_machines_memory_is_the_lowest_limit(monkeypatch):
    monkeypatch.setattr(footprint, "cgroup_limits", lambda _: [2**63, 7])
    assert footprint.machine_memory(ScaleSettings()) == 7
