"""The few CSS declarations that decide whether text can be seen."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from turbohtml import Element

from milter_nb.mail.patterns import run_of

Colour = tuple[int, int, int]

WHITE, BLACK = (255, 255, 255), (0, 0, 0)
_NAMED = {
    "white": WHITE, "black": BLACK, "snow": (255, 250, 250), "ivory": (255, 255, 240),
    "ghostwhite": (248, 248, 255), "whitesmoke": (245, 245, 245), "floralwhite": (255, 250, 240),
    "azure": (240, 255, 255), "mintcream": (245, 255, 250), "red": (255, 0, 0), "blue": (0, 0, 255),
    "yellow": (255, 255, 0), "green": (0, 128, 0), "gray": (128, 128, 128), "grey": (128, 128, 128),
}  # fmt: skip
_PIXELS = {"pt": 1.33, "em": 16, "rem": 16, "%": 0.16, "in": 96, "cm": 38, "mm": 3.8, "vw": 6, "vh": 6}
#: A property, the elements that set it by an attribute, and that attribute.
COLOUR_ATTRIBUTES = (
    ("color", "x-font[color]", "color"),
    ("color", "body[text]", "text"),
    ("background", "[bgcolor]", "bgcolor"),
)
#: The elements that set a property in some other way than those, or by a style.
IMPLIED = {"color": "x-a[href]", "background": "[background]", "font-size": "x-font[size]"}
#: What these hide, something inside the element can show again.
INHERITED = ("font-size", "visibility", "color")
_SIZES = ("height", "max-height", "width", "max-width")
_OFFSETS = ("text-indent", "margin-left", "left", "top")
_NAMES = {*INHERITED, *_SIZES, *_OFFSETS, "display", "opacity", "overflow", "position", "background"}
_ALIASES = {"font": "font-size", "background-color": "background", "background-image": "background"}

_COMMENT = re.compile(r"/\*[^*]*+" + run_of(r"\*(?!/)[^*]*+") + r"(?:\*/)?")
_LENGTH = re.compile(r"(-?(?:\d{1,9}\.?\d{0,9}|\.\d{1,9}))([a-z%]*)")
_FONT_SIZE = re.compile(r"(?<![\w./])(?:[\d.]++[a-z%]++|0\b)")
_HEX = re.compile(r"(?:^|#)([0-9a-f]{6}|[0-9a-f]{3})\b")
_RGB = re.compile(r"rgba?\(\s*+(\d{1,3})[\s,]++(\d{1,3})[\s,]++(\d{1,3})")
_CLEAR = re.compile(r"transparent|rgba\([^)]{0,40},\s*+0(?:\.0\d*)?\s*+\)|#[0-9a-f]{6}00")
_NO_PAINT = re.compile(rf"none|initial|unset|{_CLEAR.pattern}")
_NESTED = run_of(r"[^{}]++|\{[^{}]*+\}?")
# An at-rule with its block, unless it holds on every screen.
_CONDITIONAL = re.compile(
    r"@(?!media\s++(?:only\s++)?(?:screen|all)\s*+\{)[^{};]*+(?:\{" + _NESTED + r"\}?)?", re.IGNORECASE
)
_MAX_RULES, _MAX_DECLARATIONS = 20_000, 200
_MEANINGFUL_CHARS = 200


class Declaration(NamedTuple):
    name: str
    value: str
    important: bool
    #: Whether it hides text, alone or with the help of `overflow` or `position`.
    hides: bool
    #: None for a picture, a gradient, a name that is not known, or another kind of property.
    colour: Colour | None


Style = dict[str, Declaration]


def pieces(style: str) -> list[str]:
    """The text of each declaration."""
    return (_COMMENT.sub("", style) if "/*" in style else style).split(";", _MAX_DECLARATIONS)


def declaration(piece: str) -> Declaration | None:
    """None if it has no bearing on what can be seen."""
    if len(piece) > _MEANINGFUL_CHARS:
        piece = " ".join(piece.split(None, 20))[:_MEANINGFUL_CHARS]
    return _declaration(piece)


@lru_cache(maxsize=8192)  # styles are seldom repeated, but their declarations are
def _declaration(piece: str) -> Declaration | None:
    written, _, rest = piece.lower().partition(":")
    value, bang, _ = rest.partition("!")
    name, value = _ALIASES.get(written.strip(), written.strip()), value.strip()
    if name not in _NAMES or value in ("", "inherit") or (name == "background" and _NO_PAINT.match(value)):
        return None
    if written.strip() == "font":
        value = size[0] if (size := _FONT_SIZE.search(value)) else "medium"
    shade = _colour(value) if name in ("color", "background") else None
    return Declaration(name, value, bool(bang), _hides(name, value), shade)


def _hides(name: str, value: str) -> bool:
    length = _LENGTH.match(value)
    pixels = float(length[1]) * _PIXELS.get(length[2], 1) if length else float("inf")
    if name == "color":
        return bool(_CLEAR.match(value))
    most = 1 if name in _SIZES else -900 if name in _OFFSETS else {"font-size": 3, "opacity": 0.09}.get(name)
    if most is not None:
        return pixels <= most
    return (name, value) in (("display", "none"), ("visibility", "hidden"), ("visibility", "collapse"))


def _colour(value: str) -> Colour | None:
    if "url(" in value or "gradient" in value:
        return None
    if found := _HEX.search(value):
        red, green, blue = bytes.fromhex(found[1] if found[1][3:] else "".join(2 * digit for digit in found[1]))
        return red, green, blue
    if found := _RGB.search(value):
        return int(found[1]), int(found[2]), int(found[3])
    return _NAMED.get(value)


def presentation(element: Element) -> list[str]:
    """What old-style attributes and a browser's defaults amount to."""
    attr, tag, found = element.attr, element.tag.removeprefix("x-"), []
    if attr("hidden") is not None:
        found.append("display:none")
    if paint := (attr("background") and "url(") or attr("bgcolor"):
        found.append(f"background:{paint}")
    if tag == "a" and attr("href"):
        found.append("color:blue")
    elif tag in ("font", "body") and (ink := attr("color" if tag == "font" else "text")):
        found.append(f"color:{ink}")
    if tag == "font" and attr("size"):
        found.append("font-size:medium")
    return found


def rules(sheet: str) -> list[tuple[str, str]]:
    """Selectors and their styles, less the rules that hold only on some screens."""
    plain = _CONDITIONAL.sub("", _COMMENT.sub("", sheet)).replace("<!--", "")
    blocks = [block.rpartition("{") for block in plain.split("}", _MAX_RULES)[:_MAX_RULES]]
    return [(head.rpartition("{")[2].rpartition(";")[2], style) for head, brace, style in blocks if brace]


def cascade(texts: Iterable[str]) -> Style:
    """Later declarations win over earlier ones, and important ones over the rest."""
    style: Style = {}
    for new in filter(None, map(declaration, texts)):
        old = style.get(new.name)
        # Nothing shows through a picture, whatever colour is declared after it.
        if not old or (new.important >= old.important and "url(" not in old.value):
            style[new.name] = new
    return style


def removes(style: Style) -> bool:
    """Whether the element is out of sight with everything in it."""
    hiding = {name for name, found in style.items() if found.hides}.difference(INHERITED)
    if "overflow" not in style or style["overflow"].value != "hidden":
        hiding.difference_update(_SIZES)
    return bool(hiding if "position" in style else hiding - {"left", "top"})


def alike(one: Colour | None, other: Colour | None) -> bool:
    if one is None or other is None:
        return False
    return abs(one[0] - other[0]) + abs(one[1] - other[1]) + abs(one[2] - other[2]) <= 36


def resembling(colours: set[Colour], others: set[Colour]) -> set[Colour]:
    """Those of `colours` that are like one of `others`. With too many to compare, all of them."""
    if len(colours) * len(others) > 10_000:
        return colours
    return {one for one in colours for other in others if alike(one, other)}
