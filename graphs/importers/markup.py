"""The text that a browser would show of a cell."""

import html
import re
from html.entities import html5

from selectolax.lexbor import LexborHTMLParser

MAX_TAGS = 5000
"""A cell is read up to this many tags, as a parser's time grows with the square of their depth."""
_TAG = re.compile(
    r"</[a-z][\w:]*\s*>|<(?:br|hr|p|li|ul|div|b)\s*/?>|<[a-z]\w*\s+[\w:-]+=[\"'\w]|<!(?:--|\[CDATA)", re.I
)
"""What plain text such as `a<b` or `<Limited Edition>` never holds, and a parser would take it for a tag."""
_ENTITY = re.compile(r"&(?:amp;)*(#?\w{1,30};)")
_INLINE = ["a", "b", "em", "font", "i", "small", "span", "strong", "sub", "sup", "u"]


def without_entities(text: str) -> str:
    """`&amp;` as `&`. Without its semicolon, as in `Arts&notes`, it is text."""
    return _ENTITY.sub(_character, text) if "&" in text else text


def without_markup(text: str) -> str:
    """Also where the exporter escaped the tags, as `&lt;p&gt;`. Plain text stays as it is."""
    if "<" in text and _TAG.search(text):
        text = _shown(text)
    elif "&" in text and _TAG.search(plain := without_entities(text)):
        text = _shown(plain)
    return without_entities(text).strip()


def _character(entity: re.Match[str]) -> str:
    name = entity[1]
    return html.unescape("&" + name) if name[0] == "#" or name in html5 else "&" + name


def _shown(markup: str) -> str:
    markup = markup.removeprefix("<![CDATA[").removesuffix("]]>")
    page = LexborHTMLParser("<".join(markup.split("<", MAX_TAGS + 1)[: MAX_TAGS + 1]))
    page.strip_tags(["script", "style"])
    page.unwrap_tags(_INLINE)
    page.merge_text_nodes()
    return " ".join(page.text(separator=" ").replace("\\n", " ").split())  # WooCommerce's line break
