from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mscgl.base.errors import MscglError
from mscgl.runs.events import EventFile


def test_tensorboard_reads_what_was_written_before_and_after_a_resume(tmp_path):
    EventFile(tmp_path).add({"loss": 0.5, "architecture": "gcn", "absent": None}, 1)
    EventFile(tmp_path).add({"loss": 0.25}, 2)
    events = EventAccumulator(str(tmp_path)).Reload()
    assert events.Tags()["scalars"] == ["loss"]
    assert [(event.step, event.value) for event in events.Scalars("loss")] == [(1, 0.5), (2, 0.25)]
    assert events.Tensors("architecture/text_summary")[0].tensor_proto.string_val == [b"gcn"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_gives_an_error_that_names_the_file(tmp_path):
    events = EventFile(tmp_path)
    [path] = tmp_path.iterdir()
    path.unlink()
    path.symlink_to("/dev/full")
    with pytest.raises(MscglError, match=f"{path.name}: No space left on device"):
        events.add({"loss": 1.0})
