"""The baselines that fit one kind of model for each task, or for all tasks pooled."""

from functools import partial

from mscgl.trainers.baselines.baseline import Baseline, Setup
from mscgl.trainers.baselines.finetune import Joint, OwnBackbone
from mscgl.trainers.baselines.regression import Regression
from mscgl.trainers.baselines.separate import Pooled, Separate
from mscgl.trainers.baselines.tfidf import Yardstick


def joint(setup: Setup) -> Baseline:
    return Pooled(partial(OwnBackbone, setup)) if setup.any_task else Joint(setup)


def independent(setup: Setup) -> Baseline:
    return Separate(partial(OwnBackbone, setup))


def linear(setup: Setup, refit: bool = False) -> Baseline:
    return Separate(partial(Regression, setup, refit=refit))


def tfidf(setup: Setup) -> Baseline:
    return (Pooled if setup.any_task else Separate)(partial(Yardstick, refit=setup.training.refit))


linear_refit = partial(linear, refit=True)
