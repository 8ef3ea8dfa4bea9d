"""The baselines by name."""

from collections.abc import Callable
from functools import partial

from mscgl.trainers.baselines.baseline import Baseline, Setup
from mscgl.trainers.baselines.finetune import Finetune, Joint, OwnBackbone
from mscgl.trainers.baselines.gem import Gem
from mscgl.trainers.baselines.importance import Ewc, Mas, Twp
from mscgl.trainers.baselines.lwf import Lwf
from mscgl.trainers.baselines.regression import Regression
from mscgl.trainers.baselines.separate import Pooled, Separate
from mscgl.trainers.baselines.tfidf import Yardstick


def _tfidf(setup: Setup) -> Baseline:
    return (Pooled if setup.any_task else Separate)(partial(Yardstick, refit=setup.training.refit))


def _encoder_finetune(setup: Setup) -> Baseline:
    from mscgl.trainers.baselines.encoder import TunedEncoder  # transformers is slow to import

    return Separate(partial(TunedEncoder, setup))


BASELINES: dict[str, Callable[[Setup], Baseline]] = {
    "finetune": Finetune,
    "lwf": Lwf,
    "ewc": Ewc,
    "mas": Mas,
    "gem": Gem,
    "twp": Twp,
    "joint": lambda setup: Pooled(partial(OwnBackbone, setup)) if setup.any_task else Joint(setup),
    "independent": lambda setup: Separate(partial(OwnBackbone, setup)),
    "linear": lambda setup: Separate(partial(Regression, setup, refit=False)),
    "linear-refit": lambda setup: Separate(partial(Regression, setup, refit=True)),
    "tfidf": _tfidf,
    "encoder-finetune": _encoder_finetune,
}
