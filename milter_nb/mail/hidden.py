"""Take out of an HTML document the text that its styles hide.

Resolving every element's style would cost more than the rest of a scan. So a
quick pass picks the suspects, and the cascade is worked out for those alone.
"""

import re
from collections import defaultdict

from turbohtml import Document, Element, Text

from milter_nb.mail import css
from milter_nb.mail.css import Colour, Style

# The last compound of a selector: a tag, classes and ids. Anything fancier is passed over.
_SIMPLE = re.compile(r"(?:[\w.#-]++[\s>]++){0,3}([\w-]*+)((?:[.#][\w-]++)*+)")
_KEY = re.compile(r"[.#][\w-]+")
_RULES_PER_KEY = 16
_MAX_STEPS = 300_000
_UNSEEN = ("hidden", "collapse")


def remove_hidden(document: Document, sheet: str) -> int:
    """Returns how many characters were hidden."""
    page = _Page(document, sheet)
    for element in page.suspects():
        if page.steps > _MAX_STEPS:
            break
        page.judge(element)
    hidden = 0
    for node in page.hidden:
        hidden += len(node.text.strip())
        node.extract()
    return hidden


class _Page:
    def __init__(self, document: Document, sheet: str) -> None:
        self.document = document
        self.hidden: dict[Element | Text, None] = {}
        self.steps = 0
        self.styles: dict[Element, Style] = {}
        self.backdrops: dict[Element, Colour | None] = {}
        self.rules: dict[str, list[tuple[tuple[int, int, int], str, Style]]] = defaultdict(list)
        for order, (selector, style) in enumerate(css.rules(sheet) if sheet else ()):
            if selector and (found := _SIMPLE.fullmatch(selector)):
                key = (_KEY.findall(found[2]) or [found[1].lower()])[-1]
                precedence = (selector.count("#"), selector.count("."), order)
                self.rules[key] = [*self.rules[key][1 - _RULES_PER_KEY :], (precedence, selector, style)]

    def suspects(self) -> list[Element]:
        select = self.document.select
        inline: dict[str, list[Element]] = defaultdict(list)
        for element in select("[style]"):
            inline[element.attr("style") or ""].append(element)
        for element in select("font[color]"):
            inline[f"color:{element.attr('color')}"].append(element)
        groups = [(css.declarations(text), elements) for text, elements in inline.items()]
        ruled = [(style, key) for key, rules in self.rules.items() for _, _, style in rules]

        behind = {(element.attr("bgcolor") or "").lower() for element in select("[bgcolor]")}
        for style, _ in (*groups, *ruled):
            behind.add(style.get("!background") or style.get("background", ""))
        backgrounds = [css.WHITE, *filter(None, map(css.colour, behind))][:64]

        found = select("[hidden],body[text]")
        if any(css.alike(css.BLACK, background) for background in backgrounds):
            found += select("body")
        for style, elements in groups:
            if style and _may_hide(style, backgrounds):
                found += elements
        if keys := {key for style, key in ruled if _may_hide(style, backgrounds)}:
            tags = [key for key in keys if key.isalnum() and key[0].isalpha()][:32]
            found += [e for e in select(",".join(["[class],[id]", *tags])) if not keys.isdisjoint(_keys(e))]
        return list(dict.fromkeys(found))

    def judge(self, element: Element) -> None:
        style = self.style(element)
        if css.removes(style):
            self.hidden[element] = None
            return
        if css.is_tiny(style.get("font-size")):
            self.hide_inherited(element, "font-size")
        if style.get("visibility") in _UNSEEN:
            self.hide_inherited(element, "visibility")
        if ink := style.get("color", "black" if element.tag == "body" else ""):
            self.hide_inherited(element, "color", None if css.is_clear(ink) else ink)

    def hide_inherited(self, element: Element, name: str, ink: str | None = None) -> None:
        """Hide the text that inherits property `name`; with an `ink`, only where it has no contrast."""
        waiting = [element]
        while waiting:
            parent = waiting.pop()
            unseen = ink is None or css.alike(css.colour(ink), self.backdrop(parent))
            for child in parent:
                self.steps += 1
                if isinstance(child, Text):
                    if unseen and not child.data.isspace():
                        self.hidden[child] = None
                elif isinstance(child, Element) and self.style(child).get(name, "inherit") == "inherit":
                    waiting.append(child)

    def style(self, element: Element) -> Style:
        if (known := self.styles.get(element)) is None:
            styles = [_presentation(element)]
            if self.rules:
                rules = sorted(rule for key in _keys(element)[:32] for rule in self.rules.get(key, ()))
                self.steps += len(rules)
                styles += [style for _, selector, style in rules if _matches(element, selector)]
            styles.append(css.declarations(element.attr("style") or ""))
            known = self.styles[element] = css.cascade(styles)
        return known

    def backdrop(self, element: Element) -> Colour | None:
        """The colour behind an element; None where a picture may be."""
        path, found = [], css.colour("white")
        node: object = element
        while isinstance(node, Element):
            if node in self.backdrops:
                found = self.backdrops[node]
                break
            path.append(node)
            style = self.style(node)
            paint = style.get("background", "none")
            if style.get("background-image", "none") != "none":
                found = None
                break
            if paint not in ("none", "inherit", "") and not css.is_clear(paint):
                found = css.colour(paint)
                break
            node = node.parent
        self.backdrops.update(dict.fromkeys(path, found))
        return found


def _may_hide(style: Style, backgrounds: list[Colour]) -> bool:
    style = css.cascade([style])
    if css.removes(style) or css.is_tiny(style.get("font-size")) or style.get("visibility") in _UNSEEN:
        return True
    if not (ink := style.get("color")):
        return False
    shade = css.colour(ink)
    return css.is_clear(ink) or any(css.alike(shade, background) for background in backgrounds)


def _keys(element: Element) -> list[str]:
    classes = (element.attr("class") or "").split()
    return [element.tag, f"#{element.attr('id')}", *{f".{name}" for name in classes}]


def _matches(element: Element, selector: str) -> bool:
    try:
        return element.matches(selector)
    except ValueError:  # a browser drops a rule that it cannot parse
        return False


def _presentation(element: Element) -> Style:
    """What old-style attributes and a browser's defaults amount to."""
    style, attr, tag = {}, element.attr, element.tag
    if attr("hidden") is not None:
        style["display"] = "none"
    if paint := attr("bgcolor"):
        style["background"] = paint.strip().lower()[:200]
    if attr("background"):
        style["background-image"] = "url"
    if tag == "a" and attr("href"):
        style["color"] = "blue"
    elif tag in ("font", "body") and (ink := attr("color" if tag == "font" else "text")):
        style["color"] = ink.strip().lower()[:200]
    if tag == "font" and attr("size"):
        style["font-size"] = "medium"
    return style
