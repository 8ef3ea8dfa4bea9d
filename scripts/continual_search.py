"""For `ray submit cluster.yaml scripts/continual_search.py [-- the arguments of mscgl learn]`.

With no arguments it learns the demo stream into ~/mscgl-runs/demo. A new run has `--preset search`.
"""

import argparse
import sys
from pathlib import Path

from mscgl.base.files import lasting
from mscgl.cli import main
from mscgl.runs.remote import run_folder

if __name__ == "__main__":
    command = (
        ["learn", *sys.argv[1:]] if sys.argv[1:] else ["demo", "--out", str(Path.home() / "mscgl-runs/demo")]
    )
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--out", type=Path, default=Path())
    out = lasting(parser.parse_known_args(command)[0].out)
    started = sys.argv[1:] and (run_folder(out) / "config.yaml").exists()
    main(command if started else [command[0], "--preset", "search", *command[1:]])
