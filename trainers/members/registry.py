"""Every member, by the name that the store files it under. Importing this does not import torch."""

from typing import TYPE_CHECKING

from mscgl.base.registry import Registry

if TYPE_CHECKING:
    from mscgl.trainers.members.member import Member

NETWORK, PRIOR = "network", "prior"
READS = {
    "words": "words, letters and cells",
    "fields": "the words of all the text fields",
    "names": "likeness to the classes' names",
    "features": "features and columns, non-linearly",
    "users": "who interacted with a row",
    "trees": "columns, narrow features and sums over links, by boosted trees",
    "linear": "features, linearly",
    "links": "neighbours' features",
    "labels": "neighbours' labels",
    "summary": "each class's means and counts",
    "neighbours": "neighbours' words and features",
    PRIOR: "how common each tag or range of numbers is",
    NETWORK: "the searched networks",
}
MEMBERS: Registry[type["Member"]] = Registry(
    "member",
    {name: f"{__package__}.{name}:{name.title()}" for name in READS}
    | {"links": f"{__package__}.linear:LinkedLinear"},
)


def member_named(name: str) -> type["Member"]:
    """A task may hold several of one kind, such as `network` and `network.2`."""
    return MEMBERS[name.partition(".")[0]]
