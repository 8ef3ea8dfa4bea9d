"""Labels as people and their spreadsheets write them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from mscgl.base.errors import InputError
from mscgl.base.problems import listed, quoted
from mscgl.graphs.values.literals import labels_in

NOTHING = re.compile(
    r"#(N/A|N/D|N/B|NV|Н/Д)|Err:\d{3}|\\N|NULL|null|\(null\)|NaN|nan|<NA>"
    r"|#[¡¿]?(DIV/0|REF|RIF|BEZUG|VALUE|VALEUR|VALORE?|WERT|NAME|NOME?|NOMBRE|NUM|ZAHL|NULL|SPILL|CALC|ERROR)[!?]"
)
"""A spreadsheet's errors in several languages, and what databases and pandas write for an empty cell."""
_NO_GROUP = re.compile(
    r"\W*|n[./]?a\.?|n\. a\.|k\. ?a\.|none|null|nil|nan|unknown|undefined|unspecified|missing|tb[ad]|"
    r"not (applicable|available|specified|set)|does not apply|unbranded|generic|no[ -]?(brand|name)"
)
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))


def plain_label(label: str) -> str:
    """One form for the spellings that cannot mean different classes, such as `310` and `310.0`."""
    visible = unicodedata.normalize("NFC", label).translate(_INVISIBLE).replace("\u00a0", " ").strip()
    return re.sub(r"^(-?[0-9]+)[.,]00?$", r"\1", visible)


def loose_label(label: str) -> str:
    """One form for the spellings that differ only in letter case or width, spaces, or a closing stop."""
    folded = unicodedata.normalize("NFKC", plain_label(label)).casefold()
    return "".join(folded.split()).rstrip(".,;:。")


def group_name(cell: str) -> str:
    """One form for the spellings of a shared value, and "" for the marks that stand for none."""
    name = " ".join(unicodedata.normalize("NFKC", plain_label(cell)).lower().split())
    return "" if NOTHING.fullmatch(cell) or _NO_GROUP.fullmatch(name.strip("()[]<>")) else name


def group_names_of(cells: Sequence[str]) -> list[str]:
    """A `group` column as `RawGraph.families`."""
    names = {cell: group_name(cell) for cell in set(cells)}
    return [names[cell] for cell in cells]


def similar_labels(labels: Iterable[str], form: Callable[[str], str] = loose_label) -> list[list[str]]:
    """The groups of distinct labels that share that form."""
    groups = defaultdict(list)
    for label in sorted(set(labels)):
        groups[form(label)].append(label)
    return [group for shared, group in groups.items() if shared and len(group) > 1]


def refuse_lists(labels: Iterable[str], where: str) -> None:
    """Each list or object would become a class of its own."""
    if lists := [label for label in dict.fromkeys(labels) if labels_in(label) is not None]:
        raise InputError(
            f"{where}: labels such as {listed(map(quoted, lists[:3]))} are lists or objects; "
            "put just one class in each cell, or give --tags"
        )
