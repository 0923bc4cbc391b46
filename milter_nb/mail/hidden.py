"""Take out of an HTML document the text that its styles hide.

Resolving every element's style would cost more than the rest of a scan. So the
page's distinct declarations are looked over first, and the cascade is worked
out only for text that one of them puts in doubt.
"""

from collections import defaultdict
from collections.abc import Iterator

from turbohtml import Document, Element, Text

from milter_nb.mail import css
from milter_nb.mail.css import Declaration
from milter_nb.mail.styles import Styles

_MAX_STEPS = 1_000_000


def remove_hidden(document: Document, sheet: str) -> int:
    """Returns how many characters were hidden."""
    hidden = dict.fromkeys(_StyledPage(document, sheet).hidden())
    return sum([len(node.text.strip()) for node in [node.extract() for node in hidden]])


class _StyledPage:
    def __init__(self, document: Document, sheet: str) -> None:
        self.document, self.styles = document, Styles(document, sheet)
        #: By the text of an inline style, or of the declaration that an attribute amounts to.
        self.wearers: dict[str, list[Element]] = defaultdict(list)
        for element in document.select("[style]"):
            self.wearers[element.attr("style") or ""].append(element)
        for name, selector, attribute in css.COLOUR_ATTRIBUTES:
            for element in document.select(selector):
                self.wearers[f"{name}:{element.attr(attribute)}"].append(element)
        self.pieces = {text: css.pieces(text) for text in (*self.wearers, *[text for _, text in self.styles.sheet])}
        self.setters: dict[str, set[Element]] = {}
        distinct = set().union(*self.pieces.values())
        self.declared = {piece: found for piece in distinct if (found := css.declaration(piece))}

    def hidden(self) -> Iterator[Element | Text]:
        doubts = defaultdict(set)
        for piece, found in self.declared.items():
            if found.hides:
                doubts[found.name if found.name in css.INHERITED else ""].add(piece)
        for element in self.document.select("[hidden]") + self._having(doubts.pop("", set())):
            if self.styles.steps < _MAX_STEPS and css.removes(self.styles.of(element)):
                yield element
        for name, pieces in doubts.items():
            for parent, text in self._texts(self._having(pieces), name):
                if (nearest := self._nearest(parent, name)) and nearest.hides:
                    yield text
        yield from self._without_contrast()

    def _without_contrast(self) -> Iterator[Text]:
        inks, paints = (self._colours(name) for name in ("color", "background"))
        # In doubt: a colour that is also a background somewhere, and the default black on a dark one.
        unsafe = css.resembling(set(inks.values()), {css.WHITE, *paints.values()})
        pieces = {piece for piece, ink in inks.items() if ink in unsafe}
        pieces.update(piece for piece, paint in paints.items() if css.alike(paint, css.BLACK))
        for parent, text in self._texts(self._having(pieces), "color"):
            paint = self._nearest(parent, "background")
            behind = paint.colour if paint else css.WHITE
            if css.alike(behind, ink.colour if (ink := self._nearest(parent, "color")) else css.BLACK):
                yield text

    def _setting(self, name: str) -> set[str]:
        """The page's declarations of one property."""
        return {piece for piece, found in self.declared.items() if found.name == name}

    def _colours(self, name: str) -> dict[str, css.Colour]:
        return {piece: colour for piece in self._setting(name) if (colour := self.declared[piece].colour)}

    def _having(self, pieces: set[str]) -> list[Element]:
        """The elements that one of these declarations may apply to."""
        if not pieces:
            return []
        texts = {text for text, own in self.pieces.items() if not pieces.isdisjoint(own)}
        found = [element for text in texts for element in self.wearers.get(text, ())]
        return found + self.styles.wearing([selectors for selectors, text in self.styles.sheet if text in texts])

    def _setters(self, name: str) -> set[Element]:
        """The elements that may set a property."""
        if name not in self.setters:
            found = self._having(self._setting(name))
            self.setters[name] = {*found, *(self.document.select(css.IMPLIED[name]) if name in css.IMPLIED else ())}
        return self.setters[name]

    def _nearest(self, element: Element, name: str) -> Declaration | None:
        """The property here, or at the nearest ancestor that sets it."""
        setters, node = self._setters(name), element
        while not (node in setters and (found := self.styles.of(node).get(name))):
            self.styles.steps += 1
            if type(parent := node.parent) is not Element:
                return None
            node = parent
        return found

    def _texts(self, elements: list[Element], name: str) -> Iterator[tuple[Element, Text]]:
        """The text inside them, with its parent, down to wherever a style attribute sets the property anew."""
        if not elements:
            return
        pieces = self._setting(name)
        anew = [e for text, own in self.wearers.items() if not pieces.isdisjoint(self.pieces[text]) for e in own]
        waiting, passed = list(set(elements)), {*anew, *elements}
        while waiting and self.styles.steps < _MAX_STEPS:
            parent = waiting.pop()
            for child in parent:
                if type(child) is Element:
                    if child not in passed:
                        waiting.append(child)
                elif type(child) is Text and not child.data.isspace() and self.styles.steps < _MAX_STEPS:
                    yield parent, child
