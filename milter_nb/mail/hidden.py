"""Take out of an HTML document the text that its styles hide.

Resolving every element's style would cost more than the rest of a scan. So a
quick pass picks the suspects, and the cascade is worked out for those alone.
"""

import re
from collections import defaultdict
from collections.abc import Iterable

from turbohtml import Document, Element, Text

from milter_nb.mail import css
from milter_nb.mail.css import Style

# Tags, classes and ids, with up to three ancestors. Anything fancier is passed over.
_SIMPLE = re.compile(r"(?:[\w.#-]++[\s>]++){0,3}([\w-]*+)((?:[.#](?!\d)[\w-]++)*+)")
_KEY = re.compile(r"[.#][\w-]+")
_PAINTED = "[bgcolor],[style*=background i],[class]"
_RULES_PER_KEY = 16
_MAX_STEPS = 200_000


def remove_hidden(document: Document, sheet: str) -> int:
    """Returns how many characters were hidden."""
    page = _Page(document, sheet)
    for element in page.suspects():
        if page.steps > _MAX_STEPS:
            break
        page.judge(element)
    return sum([len(node.text.strip()) for node in [node.extract() for node in page.hidden]])


class _Page:
    def __init__(self, document: Document, sheet: str) -> None:
        self.document = document
        self.hidden: dict[Element | Text, None] = {}
        self.steps = 0
        self.styles: dict[Element, Style] = {}
        self.inks: dict[Element, str] = {}
        self.backdrops: dict[Element, str] = {}
        #: By the class, id or tag that ends the selector: precedence, selector, style.
        self.rules: dict[str, list[tuple[tuple[int, int, int], str, Style]]] = {}
        for order, (selector, style) in enumerate(css.rules(sheet) if sheet else ()):
            if selector and (found := _SIMPLE.fullmatch(selector)):
                key = (_KEY.findall(found[2]) or [found[1].lower()])[-1]
                rule = (selector.count("#"), selector.count("."), order), selector, style
                self.rules[key] = [*self.rules.get(key, ())[1 - _RULES_PER_KEY :], rule]

    def suspects(self) -> Iterable[Element]:
        """Those with a style that hides, or with a colour that something else on the page has too."""
        select = self.document.select
        wearers: dict[str, list[Element]] = defaultdict(list)
        for element in select("[style]"):
            wearers[element.attr("style") or ""].append(element)
        for name, selector, attribute in css.COLOUR_ATTRIBUTES:
            for element in select(selector):
                wearers[f"{name}:{element.attr(attribute)}"].append(element)
        groups: list[tuple[css.Traits, list[Element] | str]]
        groups = [(css.traits(text), elements) for text, elements in wearers.items()]
        groups += [(css.traits_of(style), key) for key, rules in self.rules.items() for _, _, style in rules]

        paints = {traits.paint for traits, _ in groups} | {css.WHITE}
        unsafe = css.resembling({traits.ink for traits, _ in groups}, paints)
        found = select("[hidden]")
        inherited: set[css.Colour | None] = {css.BLACK}
        found += self._members([group for traits, group in groups if traits.hides or traits.ink in unsafe])
        for traits, group in groups:
            if traits.ink in unsafe and (isinstance(group, str) or any(e.select_one(_PAINTED) for e in group)):
                inherited.add(traits.ink)
        unsafe = css.resembling(paints, inherited)
        return dict.fromkeys(found + self._members([group for traits, group in groups if traits.paint in unsafe]))

    def _members(self, groups: list[list[Element] | str]) -> list[Element]:
        """A group is a list of elements, or the key of a rule."""
        found = [element for group in groups if isinstance(group, list) for element in group]
        if keys := {group for group in groups if isinstance(group, str)}:
            tags = [key for key in keys if key.isalnum() and key[0].isalpha()][:32]
            found += [
                e for e in self.document.select(",".join(["[class],[id]", *tags])) if not keys.isdisjoint(_keys(e))
            ]
        return found

    def judge(self, element: Element) -> None:
        style = self.style(element)
        if css.removes(style):
            self.hidden[element] = None
            return
        for name in css.inherited_hiders(style):
            self.hide_inside(element, (name,))
        if "color" in style or "background" in style:
            ink = self.nearest(element, "color", self.inks, "black")
            if css.alike(css.colour(ink), css.colour(self.nearest(element, "background", self.backdrops, "white"))):
                self.hide_inside(element, ("color", "background"))

    def hide_inside(self, element: Element, names: tuple[str, ...]) -> None:
        """Hide its text, down to wherever one of these properties is set anew."""
        waiting = [element]
        while waiting:
            for child in waiting.pop():
                self.steps += 1
                if isinstance(child, Element):
                    if self.style(child).keys().isdisjoint(names):
                        waiting.append(child)
                elif isinstance(child, Text) and not child.data.isspace():
                    self.hidden[child] = None

    def nearest(self, element: Element, name: str, known: dict[Element, str], default: str) -> str:
        """The property's value here, or at the nearest ancestor that sets it."""
        path, found = [], None
        node: object = element
        while found is None and isinstance(node, Element):
            path.append(node)
            found = known.get(node) or self.style(node).get(name)
            node = node.parent
        known.update(dict.fromkeys(path, found or default))
        return found or default

    def style(self, element: Element) -> Style:
        if (known := self.styles.get(element)) is None:
            styles = [css.presentation(element)]
            if self.rules:
                rules = sorted([rule for key in _keys(element)[:32] for rule in self.rules.get(key, ())])
                self.steps += len(rules)
                styles += [style for _, selector, style in rules if _matches(element, selector)]
            if text := element.attr("style"):
                styles.append(css.declarations(text))
            known = self.styles[element] = css.cascade(styles)
        return known


def _keys(element: Element) -> list[str]:
    classes = (element.attr("class") or "").split()
    return [element.tag, f"#{element.attr('id')}", *[f".{name}" for name in dict.fromkeys(classes)]]


def _matches(element: Element, selector: str) -> bool:
    try:
        return element.matches(selector)
    except ValueError:  # a browser drops a rule that it cannot parse
        return False
