"""For `ray submit cluster.yaml scripts/continual_search.py [-- the arguments of mscgl learn]`.

With no arguments it learns the demo stream into ~/mscgl-runs/demo.
"""

import sys
from pathlib import Path

from mscgl.cli import main

if __name__ == "__main__":
    arguments = sys.argv[1:]
    main(["learn", *arguments] if arguments else ["demo", "--out", str(Path.home() / "mscgl-runs" / "demo")])
