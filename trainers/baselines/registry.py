"""The baselines by name."""

from collections.abc import Callable
from functools import partial

from mscgl.trainers.baselines.baseline import Baseline, Setup
from mscgl.trainers.baselines.finetune import Finetune, Independent, Joint
from mscgl.trainers.baselines.gem import Gem
from mscgl.trainers.baselines.importance import Ewc, Mas, Twp
from mscgl.trainers.baselines.lwf import Lwf
from mscgl.trainers.baselines.regression import Regression

BASELINES: dict[str, Callable[[Setup], Baseline]] = {
    "finetune": Finetune,
    "lwf": Lwf,
    "ewc": Ewc,
    "mas": Mas,
    "gem": Gem,
    "twp": Twp,
    "joint": Joint,
    "independent": Independent,
    "linear": Regression,
    "linear-refit": partial(Regression, refit=True),
}
