"""The few CSS declarations that decide whether text can be seen."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple, TypeVar

from turbohtml import Element

#: Property to value, with "!" before the name of an important one. Never changed once made.
Style = dict[str, str]
Colour = tuple[int, int, int]
Parsed = TypeVar("Parsed")

#: A property, the elements that set it by an attribute, and that attribute.
COLOUR_ATTRIBUTES = (
    ("color", "font[color]", "color"),
    ("color", "body[text]", "text"),
    ("background", "[bgcolor]", "bgcolor"),
)

WHITE, BLACK = (255, 255, 255), (0, 0, 0)
_NAMED = {
    "white": WHITE, "black": BLACK, "snow": (255, 250, 250), "ivory": (255, 255, 240),
    "ghostwhite": (248, 248, 255), "whitesmoke": (245, 245, 245), "floralwhite": (255, 250, 240),
    "azure": (240, 255, 255), "mintcream": (245, 255, 250), "red": (255, 0, 0), "blue": (0, 0, 255),
    "yellow": (255, 255, 0), "green": (0, 128, 0), "gray": (128, 128, 128), "grey": (128, 128, 128),
}  # fmt: skip
_PIXELS = {"pt": 1.33, "em": 16, "rem": 16, "%": 0.16, "in": 96, "cm": 38, "mm": 3.8, "vw": 6, "vh": 6}

_DECLARATION = re.compile(
    r";\s*+(display|visibility|opacity|color|background(?:-color|-image)?|font(?:-size)?|overflow"
    r"|(?:max-)?(?:height|width)|position|left|top|text-indent|margin-left)\s*+:\s*+([^;!]*+)(!?)"
)
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.DOTALL)
_LENGTH = re.compile(r"(?<![\w.])(-?(?:\d{1,9}\.?\d{0,9}|\.\d{1,9}))([a-z%]*)")
_FONT_SIZE = re.compile(r"(?<![\w./])(?:[\d.]++[a-z%]++|0\b)")
_HEX = re.compile(r"(?:^|#)([0-9a-f]{6}|[0-9a-f]{3})\b")
_RGB = re.compile(r"rgba?\(\s*+(\d{1,3})[\s,]++(\d{1,3})[\s,]++(\d{1,3})")
_CLEAR = re.compile(r"transparent|rgba\([^)]{0,40},\s*+0(?:\.0\d*)?\s*+\)|#[0-9a-f]{6}00")
_NO_PAINT = re.compile(rf"none|initial|unset|$|{_CLEAR.pattern}")
_BRACES = re.compile(r"([{}])")
_ALWAYS = re.compile(r"@media\s+(?:only\s+)?(?:screen|all)\s*")
_CACHED_CHARS = 2000


def _remembered(parse: Callable[[str], Parsed]) -> Callable[[str], Parsed]:
    """Newsletters repeat a few styles hundreds of times. Only short ones are kept, to bound memory."""
    cached = lru_cache(maxsize=1024)(parse)
    return lambda text: cached(text) if len(text) < _CACHED_CHARS else parse(text)


@_remembered
def declarations(text: str) -> Style:
    if "/*" in text:
        text = _COMMENT.sub("", text)
    style = {}
    for name, value, important in _DECLARATION.findall(";" + text.lower()):
        if name == "font":
            size = _FONT_SIZE.search(value)
            name, value = "font-size", size[0] if size else "medium"
        elif name.startswith("background"):
            # Nothing shows through a picture, whatever colour is declared after it.
            if _NO_PAINT.match(value) or "url(" in style.get("background", ""):
                continue
            name = "background"
        if not value.startswith("inherit"):
            style[important + name] = value.strip()[:200]
    return style


def presentation(element: Element) -> Style:
    """What old-style attributes and a browser's defaults amount to."""
    style, attr, tag = {}, element.attr, element.tag
    if attr("hidden") is not None:
        style["display"] = "none"
    if paint := (attr("background") and "url(") or attr("bgcolor"):
        style["background"] = paint.strip().lower()[:200]
    if tag == "a" and attr("href"):
        style["color"] = "blue"
    elif tag in ("font", "body") and (ink := attr("color" if tag == "font" else "text")):
        style["color"] = ink.strip().lower()[:200]
    if tag == "font" and attr("size"):
        style["font-size"] = "medium"
    return style


class Traits(NamedTuple):
    """What is worth knowing of a style before it is known where it applies."""

    hides: bool
    ink: Colour | None
    paint: Colour | None


@_remembered
def traits(text: str) -> Traits:
    return traits_of(declarations(text))


def traits_of(style: Style) -> Traits:
    if not style:
        return Traits(False, None, None)
    style = cascade([style])
    hides = removes(style) or bool(inherited_hiders(style))
    return Traits(hides, colour(style.get("color", "")), colour(style.get("background", "")))


def rules(sheet: str) -> Iterator[tuple[str, Style]]:
    """Selectors and their styles, less the rules that hold only on some screens."""
    blocks: list[str] = []
    conditional = 0
    pieces = _BRACES.split(_COMMENT.sub("", sheet), 200_000)
    for text, brace in zip(pieces[::2], pieces[1::2], strict=False):
        if brace == "{":
            prelude = text.rpartition(";")[2].replace("<!--", "").strip()
            blocks.append(prelude)
            conditional += _is_conditional(prelude)
        elif blocks:
            prelude = blocks.pop()
            if not conditional and not prelude.startswith("@") and (style := declarations(text)):
                yield from ((selector.strip(), style) for selector in prelude.split(","))
            conditional -= _is_conditional(prelude)


def _is_conditional(prelude: str) -> bool:
    return prelude.startswith("@") and not _ALWAYS.fullmatch(prelude.lower())


def cascade(styles: list[Style]) -> Style:
    """Later styles win over earlier ones, and important declarations over the rest."""
    merged: Style = {}
    for style in styles:
        merged |= style
    if "!" in "".join(merged):
        merged |= {name[1:]: value for name, value in merged.items() if name[0] == "!"}
    return merged


@lru_cache(maxsize=512)
def pixels(value: str | None) -> float:
    """A length in pixels, or NaN, which is neither above nor below anything."""
    found = _LENGTH.match(value or "")
    return float(found[1]) * _PIXELS.get(found[2], 1) if found else float("nan")


@lru_cache(maxsize=512)
def colour(value: str) -> Colour | None:
    """None for a picture, a gradient or a name that is not known."""
    if "url(" in value or "gradient" in value:
        return None
    if found := _HEX.search(value):
        red, green, blue = bytes.fromhex(found[1] if found[1][3:] else "".join(2 * d for d in found[1]))
        return red, green, blue
    if found := _RGB.search(value):
        return int(found[1]), int(found[2]), int(found[3])
    return _NAMED.get(value)


def alike(one: Colour | None, other: Colour | None) -> bool:
    if one is None or other is None:
        return False
    return abs(one[0] - other[0]) + abs(one[1] - other[1]) + abs(one[2] - other[2]) <= 36


def resembling(colours: set[Colour | None], others: set[Colour | None]) -> set[Colour | None]:
    """Those of `colours` that are like one of `others`. With too many to compare, all of them."""
    if len(colours) * len(others) > 10_000:
        return colours - {None}
    return {one for one in colours for other in others if alike(one, other)}


def removes(style: Style) -> bool:
    """Whether the element is out of sight with everything in it."""
    get = style.get
    if get("display") == "none" or ("opacity" in style and pixels(get("opacity")) < 0.1):
        return True
    if get("overflow") == "hidden" and any(
        pixels(get(side)) <= 1 for side in ("height", "max-height", "width", "max-width")
    ):
        return True
    if "text-indent" in style or "margin-left" in style or "position" in style:
        sides = ("text-indent", "margin-left", *(("left", "top") if "position" in style else ()))
        return any(pixels(get(side)) <= -900 for side in sides)
    return False


def inherited_hiders(style: Style) -> list[str]:
    """The properties that hide the element's text, but that something inside it may set anew."""
    found = []
    if pixels(style.get("font-size")) <= 3:
        found.append("font-size")
    if style.get("visibility") in ("hidden", "collapse"):
        found.append("visibility")
    if "color" in style and _CLEAR.match(style["color"]):
        found.append("color")
    return found
