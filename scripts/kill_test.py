"""Kill import, learn, update, relabel, forget and undo at random moments, on tiny tasks.

    python -m scripts.kill_test [--kills 1000] [--seed 0]

Each kill is a SIGKILL, half of them at a random time and half just before a random write. After each, every
task must answer as before the command or as after it, and the same command again must end as an unbroken one.
"""

import argparse
import random
import tempfile
from collections import Counter
from pathlib import Path

from tests.kills import COMMANDS, Trial, prepare


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance, struck = random.Random(options.seed), Counter[str]()
    with tempfile.TemporaryDirectory() as scratch:
        start = prepare(Path(scratch) / "start")
        trials = [Trial(start, name, Path(scratch)) for name in COMMANDS]
        writes = dict.fromkeys(COMMANDS, 200)
        while struck.total() < options.kills:
            trial = chance.choice(trials)
            if chance.random() < 0.5:
                struck[trial.name] += trial.kill(seconds=chance.uniform(1e-4, trial.seconds))
            elif trial.kill(write=(write := chance.randrange(writes[trial.name]))):
                struck[trial.name] += 1
            else:
                writes[trial.name] = write
    print(f"{struck.total()} kills lost nothing: {dict(struck)}")


if __name__ == "__main__":
    main()
