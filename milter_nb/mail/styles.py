"""The style of an element, worked out only when it is asked for."""

import re
from functools import cached_property, lru_cache

from turbohtml import Document, Element

from milter_nb.mail import css
from milter_nb.mail.css import Style

# Tags, classes and ids, with up to three ancestors. Anything fancier is passed over.
_SIMPLE = re.compile(r"((?:[\w.#-]++[\s>]++){0,3})([\w-]*+)((?:[.#](?!\d)[\w-]++)*)")
_SELECTOR_CHARS = 300
_RULES_PER_KEY, _KEYS_PER_ELEMENT, _MAX_SELECTORS, _MAX_KEYS = 16, 32, 200, 100

#: Precedence, the selector if having its key is not enough to match it, and the style.
Rule = tuple[tuple[int, int, int], str, str]


class Styles:
    def __init__(self, document: Document, sheet: str) -> None:
        self.document = document
        self.sheet = css.rules(sheet) if sheet else []
        #: The work done so far, so that a caller can bound it.
        self.steps = 0
        self._styles: dict[Element, Style] = {}

    def of(self, element: Element) -> Style:
        if (style := self._styles.get(element)) is None:
            texts = css.presentation(element)
            if self.sheet:
                rules = sorted([rule for key in _keys(element) for rule in self._rules.get(key, ())])
                self.steps += sum([1 + len(text) // 100 for _, _, text in rules])
                for _, selector, text in rules:
                    texts += css.pieces(text) if not selector or _matches(element, selector) else ()
            if inline := element.attr("style"):
                texts += css.pieces(inline)
            self.steps += len(texts)
            style = self._styles[element] = css.cascade(texts) if texts else {}
        return style

    def wearing(self, selectors: list[str]) -> list[Element]:
        """The elements that any of these lists of selectors may apply to."""
        keys = {parsed[0] for text in selectors for one in _each(text) if (parsed := _parse(one))}
        if len(keys) > _MAX_KEYS:
            return self.document.select("*")
        return self.document.select(f":is({','.join(keys)})") if keys else []

    @cached_property
    def _rules(self) -> dict[str, list[Rule]]:
        """By the class, id or tag that ends the selector."""
        rules: dict[str, list[Rule]] = {}
        for order, (selectors, text) in enumerate(self.sheet):
            for selector in _each(selectors):
                if parsed := _parse(selector):
                    rule = (selector.count("#"), selector.count("."), order), parsed[1], text
                    rules[parsed[0]] = [*rules.get(parsed[0], ())[1 - _RULES_PER_KEY :], rule]
        return rules


def _each(selectors: str) -> list[str]:
    return [one for one in map(str.strip, selectors.split(",", _MAX_SELECTORS)) if len(one) < _SELECTOR_CHARS]


@lru_cache(maxsize=2048)
def _parse(selector: str) -> tuple[str, str] | None:
    """Its key, and itself if it asks for more than that."""
    found = _SIMPLE.fullmatch(selector)
    if not found or not (found[2] or found[3]):
        return None
    ancestors, tag, marks = found.groups()
    key = marks[max(marks.rfind("."), marks.rfind("#")) :] if marks else tag.lower()
    return key, selector if ancestors or tag.lower() + marks != key else ""


def _keys(element: Element) -> list[str]:
    keys = [element.tag]
    if classes := element.attr("class"):
        keys += ["." + name for name in classes.split(None, _KEYS_PER_ELEMENT)]
    if name := element.attr("id"):
        keys.append("#" + name)
    return keys


def _matches(element: Element, selector: str) -> bool:
    try:
        return element.matches(selector)
    except ValueError:  # a browser drops a rule that it cannot parse
        return False
