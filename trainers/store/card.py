"""All that is known of a learned task, but for its weights."""

from typing import Any

from pydantic import Field

from mscgl.base.settings import Settings
from mscgl.graphs.data.columns import Column
from mscgl.graphs.data.links import LinkReading
from mscgl.graphs.data.targets import CLASSES, Target, TargetKind
from mscgl.graphs.data.task import Source


class InputRecord(Settings):
    """A modality that a task reads."""

    source: Source
    width: int


class Contribution(Settings):
    """What a member is worth on held-out rows, in percent."""

    alone: float
    gain: float
    """The blend's accuracy, less that of a blend without it. The networks join last."""


class Intake(Settings):
    """One update."""

    added: int
    corrected: int
    judged: int
    """The rows of its sample."""
    right: int
    """How many of those it answered rightly before it took them in."""
    sample: str | None = None
    """If they were a fair one, the name of their measurement."""


class TaskCard(Settings):
    """A task's classes, how its rows are read, and how it was learned."""

    name: str
    fingerprint: str
    """Of the data that it was learned from."""
    kind: TargetKind = CLASSES
    classes: tuple[str, ...]
    outputs: tuple[int, ...]
    """The class of each of the members' outputs. Merged classes have several, and new ones come last."""
    sizes: tuple[int, ...] = ()
    """The rows that each output was trained on, if that is known."""
    renamed: dict[str, str] = Field(default_factory=dict)
    """Earlier names of classes, with their present ones."""

    inputs: dict[str, InputRecord]
    columns: tuple[Column, ...] = ()
    cells_by_value: bool = False
    """Whether its rows' cells are hashed as its columns read them, and not as they were spelt."""
    variants: tuple[int, ...] = ()
    """As `Keys.variants`."""
    linked: bool = False
    """Whether it reads links."""
    kinds: tuple[str, ...] = ()
    links: LinkReading = LinkReading()
    timed: bool = False
    """Whether its rows have times."""
    users: bool = False
    """Whether it reads interactions."""
    structure: dict[str, float] = Field(default_factory=dict)
    """The statistics of the graph that it was learned on."""
    reading: dict[str, Any] = Field(default_factory=dict)
    """The `data` settings that its folder was read with."""
    recipe: dict[str, Any] | None = None
    """How its table was imported, if it was."""

    steering: dict[str, Any] = Field(default_factory=dict)
    """The settings that its search had."""
    search: str = ""
    """What the journal files that search under."""
    trials: int = 0
    architecture: str = "none"
    validation_accuracy: float
    dense_parameters: int = 0
    """All its members as they would stand alone, with dense networks."""
    dense_network: int = 0
    contributions: dict[str, Contribution] = Field(default_factory=dict)
    borrowed: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """For each member that builds on earlier tasks' members, those tasks."""
    declined: tuple[str, ...] = ()
    """The tasks that it inherits nothing from, as they had learned too many of its held-out rows."""
    intakes: tuple[Intake, ...] = ()
    test_learned: bool = False
    """Whether it took in its test rows once it was measured."""
    test_spent: bool = False
    """Whether it has learned those or their near-duplicates, so that they cannot measure it again."""

    @property
    def refit(self) -> bool:
        """Whether validation labels were learned."""
        return self.steering.get("training", {}).get("refit", True)

    @property
    def labels_learned(self) -> str:
        """Those behind its test figure."""
        return "training and validation" if self.refit else "training"

    @property
    def all_learned(self) -> str:
        """The labels that it has now."""
        return ("all" if self.test_learned else self.labels_learned) + ", and those of updates" * bool(
            self.intakes
        )

    @property
    def positions(self) -> dict[str, int]:
        """Each class's, by its present name and by earlier ones."""
        present = {name: place for place, name in enumerate(self.classes)}
        return {old: present[new] for old, new in self.renamed.items() if new in present} | present

    @property
    def target(self) -> Target:
        """Over its classes, in which merged outputs are one."""
        return self.kind.of(self.classes)

    @property
    def sources(self) -> dict[str, Source]:
        return {name: record.source for name, record in self.inputs.items()}

    @property
    def output_names(self) -> tuple[str, ...]:
        return tuple(self.classes[place] for place in self.outputs)
