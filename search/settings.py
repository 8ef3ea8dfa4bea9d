"""The settings of a search, and of all that learning a stream depends on. Importing this needs no torch."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from pydantic import Field, PositiveInt, model_validator

from mscgl.base.configuration import flatten, nest
from mscgl.base.registry import Registry
from mscgl.base.settings import Settings
from mscgl.models.gnn.architecture import ModelSettings
from mscgl.models.gnn.choices import ACTIVATIONS, CORRELATIONS
from mscgl.search.options import PAPER_FRAME, SpaceSettings, parse_cell
from mscgl.trainers.members.registry import MEMBERS, NETWORK, member_named
from mscgl.trainers.settings import Metric, ScaleSettings, TrainingSettings
from mscgl.trainers.store import StoreSettings

if TYPE_CHECKING:
    from mscgl.trainers.members.member import Member

SEARCHERS: Registry[Callable[..., Any]] = Registry(
    "searcher",
    {
        "controller": "mscgl.search.controller:Controller",
        "random": "mscgl.search.searchers:RandomSearch",
        "tpe": "mscgl.search.searchers:Tpe",
    },
)


class ControllerSettings(Settings):
    """REINFORCE."""

    learning_rate: float = Field(0.08, gt=0)
    """Adam's step, in logits."""
    entropy: float = Field(0.01, ge=0)
    """The weight of the bonus for staying undecided."""
    window: int = Field(24, ge=2)
    """The latest trials that a step learns from."""
    every: int = Field(1, ge=1)
    """Trials between steps."""
    changes: int | None = Field(8, ge=1)
    """About this many of a proposal's choices are drawn, and the rest are a good trial's. Empty: all."""


class SearcherSettings(Settings):
    """What proposes a study's trials."""

    method: str | None = None
    """`controller`, `random`, `tpe` or a plug-in. Empty: the controller for architectures, else TPE."""
    controller: ControllerSettings = ControllerSettings()


class SearchSettings(SearcherSettings):
    """The search for one task's architecture."""

    trials: int | None = Field(None, ge=1)
    """Architectures trained for each task, which then stores a network. Empty: as many as add something."""
    required: bool = False
    """Whether every task stores a network, however little it adds. No probe is then needed."""
    most_trials: int = Field(24, ge=1)
    """Where `trials` is empty: the most that a task gets."""
    patience: int = Field(8, ge=1)
    """Where `trials` is empty: stop after this many in a row that add nothing to the ensemble."""
    workers: int | None = Field(2, ge=1)
    """With more than so many, those two and the effort grow in proportion, up to 16 times. Empty: never."""
    ensemble: int = Field(8, ge=1)
    """The most networks that a task stores."""
    components: int | None = Field(128, ge=1)
    """Wider features reach the networks as so many principal components, which they share. Empty: whole."""
    promise: float | None = Field(None, gt=0)
    """The share of the blend's loss that a probe must take away for more trials. Empty: 0.01; text, 0.05."""
    effort: float = Field(320, gt=0)
    """About the most CPU seconds for the networks of a task of up to 10,000 nodes."""
    metric: Metric | None = "loss"
    """What ranks epochs, trials and finalists, on validation nodes. Empty: `training.choose_by`."""
    rungs: tuple[PositiveInt, ...] = (20, 40, 80, 160)
    """The epochs at which weak trials are stopped."""
    keep: float = Field(0.5, gt=0, le=1)
    """The share of trials that go on at each rung."""
    finalists: int = Field(2, ge=1)
    """The best architectures that are trained again for longer. They join the trials, to be chosen from."""
    carry: bool = True
    """Start from probes, the latest winner, the shipped weights, and what earlier tasks taught."""
    space: SpaceSettings = SpaceSettings()

    def worth_probing(self, worded: bool, linked: bool) -> bool:
        """On text with no links, no probe has been worth its time."""
        asked = self.required or self.trials or self.space.fixes_cells or self.promise is not None
        return bool(asked or linked or not worded)


STEERING = ("members", "training", "search", "scale", "store")
"""The groups that are recorded with each task."""


class LearnerSettings(Settings):
    """All that decides what is learned from encoded tasks."""

    seed: int = Field(0, ge=0)
    """Seeds the split, the search and the weights."""
    members: tuple[str, ...] = ()
    """Those to blend, such as [words,trees,network], or plug-ins. Empty: all of ours that suit a task."""
    model: ModelSettings = ModelSettings()
    training: TrainingSettings = TrainingSettings()
    store: StoreSettings = StoreSettings()
    search: SearchSettings = SearchSettings()
    scale: ScaleSettings = ScaleSettings()

    def wanted_members(self) -> dict[str, type["Member"]]:
        names = self.members or (MEMBERS.own if self.model.linear_path else [NETWORK])
        return {name: member_named(name) for name in names}

    def check_plug_ins(self) -> None:
        """Not part of validation, since a run's settings must open where its plug-ins are absent."""
        space, method = self.search.space, self.search.method
        cells = [parse_cell(text) for both in space.cells.values() for text in both]
        for registry, names in (
            (MEMBERS, self.members),
            (SEARCHERS, [method] if method else []),
            (CORRELATIONS, [*space.correlation, *(cell.correlation for cell in cells)]),
            (ACTIVATIONS, [*space.activation, *(cell.activation for cell in cells)]),
        ):
            for name in names:
                registry.checked(name)

    @model_validator(mode="wrap")
    @classmethod
    def _what_is_given_is_not_searched(cls, values: Any, validate: Any) -> Any:
        """A file that lists every setting says nothing by those that it leaves at their defaults."""
        settings = validate(values)
        if not isinstance(values, Mapping) or not values:
            return settings
        now, usual = flatten(settings.model_dump()), flatten(cls().model_dump())
        changed, given = {key for key in now if now[key] != usual.get(key)}, flatten(values)
        fixed = {
            key: value
            for source, implied in _implied(settings).items()
            for key, value in implied.items()
            if key not in changed and (source in changed or (source in given and key not in given))
        }
        return validate(nest(now | fixed)) if fixed else settings


def _implied(settings: LearnerSettings) -> dict[str, dict[str, Any]]:
    """For a setting, the values that make the search keep to it."""
    space = settings.search.space
    frame = {f"search.space.{name}": (value,) for name, value in PAPER_FRAME.items()}
    rows = {key: frame[key] for key in ("search.space.width", "search.space.growth")}
    whole = [f"search.space.cells.{name}" for name in space.cells] or ["search.space.activation"]
    whole = whole * space.fixes_cells + ["model.literal"] * settings.model.literal
    return {
        "training.epochs": {"training.stretch": 1},
        "search.most_trials": {"search.workers": None},
        "search.effort": {"search.workers": None},
        "training.choose_by": {"search.metric": None},
        "training.dropout": {"search.space.dropout": (None,)},
        "training.learning_rate": {"search.space.learning_rate": (None,)},
        "training.weight_decay": {"search.space.weight_decay": (None,)},
        **dict.fromkeys(("store.rows", "store.first_rows", "model.width"), rows),
        **dict.fromkeys(whole, frame | {"search.components": None}),
    }
