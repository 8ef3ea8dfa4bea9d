"""`mscgl multitask`, as a script for `ray submit`.

ray submit cluster.yaml scripts/multitask_search.py -- cv DATA --out DIR --trials 20
"""

import sys

from mscgl.cli import main

if __name__ == "__main__":
    arguments = sys.argv[1:]
    has_verb = bool(arguments) and arguments[0] in {"cv", "fit", "predict"}
    main(["multitask", *([] if has_verb else ["cv"]), *arguments])
