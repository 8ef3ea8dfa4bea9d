"""The benchmarks' data is not shipped, so their commands run only as far as their arguments."""

import argparse
import runpy
import shlex
import sys

import pytest

from tests.manual import ROOT, shell_lines


@pytest.mark.parametrize("line", shell_lines("docs/benchmarks.md"))
def test_a_command_loads_and_takes_its_arguments(line, monkeypatch):
    if "runtimes.py" in line:
        pytest.importorskip("openvino")
    script, *arguments = shlex.split(line.replace("-m benchmarks.", "benchmarks/"))[1:]
    parse = argparse.ArgumentParser.parse_args
    monkeypatch.setattr(
        argparse.ArgumentParser, "parse_args", lambda parser, *_: sys.exit(parse(parser, arguments))
    )
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    with pytest.raises(SystemExit) as end:
        runpy.run_path(str((ROOT / script).with_suffix(".py")), run_name="__main__")
    assert isinstance(end.value.code, argparse.Namespace)
