"""Every member, by the name that the store files it under."""

from mscgl.base.errors import InputError
from mscgl.trainers.members.features import Features
from mscgl.trainers.members.labels import Labels
from mscgl.trainers.members.linear import Linear, Links
from mscgl.trainers.members.member import Member
from mscgl.trainers.members.names import Names
from mscgl.trainers.members.neighbours import Neighbours
from mscgl.trainers.members.network import Network
from mscgl.trainers.members.summary import Summary
from mscgl.trainers.members.words import Words

MEMBERS: dict[str, type[Member]] = {
    "words": Words,
    "names": Names,
    "features": Features,
    "linear": Linear,
    "links": Links,
    "labels": Labels,
    "summary": Summary,
    "neighbours": Neighbours,
    "network": Network,
}


def member_named(name: str) -> type[Member]:
    """A task may hold several of one kind: `network`, `network.2` and so on."""
    if (kind := name.partition(".")[0]) not in MEMBERS:
        raise InputError(f"there is no member {name!r}; this release has {', '.join(MEMBERS)}")
    return MEMBERS[kind]
