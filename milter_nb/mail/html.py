"""The text of an HTML page, and where it links to.

Styles can hide text in more ways than anyone can list, so all text counts as
visible, and scoring by passages makes hidden padding useless. Styles matter
only where they change how a word reads: hidden letters, and reversed text.
"""

import re
from functools import lru_cache
from typing import NamedTuple

import turbohtml
from turbohtml import Document, Element

from milter_nb.mail.text import RIGHT_TO_LEFT_OVERRIDE, reversed_on_display

#: How many are parsed of one message, in all its parts. Deeply nested ones cost 6 microseconds each.
MAX_TAGS = 40_000

# An unclosed one of these is copied, with its attributes, into every later paragraph (WHATWG HTML 13.2.4.3), so reading
# a page can cost its tags times its length. Where that is too much, they get made-up names, and are never copied.
_FORMATTING_TAG = re.compile(r"</?(?=(?:[abisu]|big|code|em|font|nobr|small|strike|strong|tt)[\s/>])", re.I | re.A)
_MAX_TAGS_TIMES_LENGTH = 2000 * 100_000
_BLOCKS = (
    "td,br,tr,p,table,tbody,li,center,h1,h2,h3,body,html,address,article,aside,blockquote,button,caption,dd,details,"
    "dl,dt,fieldset,figcaption,figure,footer,h4,h5,h6,header,hr,legend,main,nav,ol,option,pre,section,summary,"
    "textarea,tfoot,th,thead,ul,svg,text,desc"
)
# Any other tag, known or made up, can sit inside a word without breaking it.
_INLINE = f":not(div,{_BLOCKS})"
_COMMONEST_INLINE = "a,font,b,img,span,strong"  # which are quicker to name than to rule out
_NOT_TEXT = "head,style,script,title,template,iframe,noembed,noframes"
# Styles are put into lower case first, which is several times quicker than ignoring case.
_HIDING = re.compile(
    r"display\s*+:\s*+none|font(?:-size)?{0}|max-width{0}|width(?<![\w-]width){0}".format(r"\s*+:\s*+0*\.?0++(?![.\d])")
)
_OVERRIDE = re.compile(r"bidi-override|isolate-override")
_RIGHT_TO_LEFT = re.compile(r"direction\s*+:\s*+rtl")
_LAST_CLASS = re.compile(r"\.([\w-]++)\s*+(?:,|\Z)")
# Each is far more than is written to hide a letter.
_MAX_CHARS = 2000  # of an attribute or a selector
_MAX_CLASSES, _MAX_RULES = 30, 1000  # of an element, and of the rules that hide or reverse text
_ANY_TAG = re.compile(r"<[^<>]*+>")


class Page(NamedTuple):
    text: str
    links: list[str]
    images: int = 0
    #: How many characters seemed hidden. They are at the end of `text`.
    hidden: int = 0
    tags: int = 0


def render(source: str, max_tags: int = MAX_TAGS) -> Page:
    """Past `max_tags` the rest is still read, with its tags merely cut out."""
    tags, rest = source.count("<"), ""
    if tags > max_tags:
        cut = len(source) - len(source.split("<", max_tags + 1)[-1]) - 1
        source, rest = source[:cut], turbohtml.unescape(_ANY_TAG.sub(" ", source[cut:]))
    is_first_page = max_tags == MAX_TAGS  # or a message with many would multiply that cost
    if not is_first_page or tags * len(source) > _MAX_TAGS_TIMES_LENGTH:
        source = _FORMATTING_TAG.sub(lambda tag: tag[0] + "x-", source)
    document = turbohtml.parse(source, positions=False)
    sheet = "\n".join([element.text for element in document.select("style")]).lower()
    document.remove(_NOT_TEXT)
    links = [_attribute(element, "href") for element in document.select("a[href],x-a[href],area[href]")]
    images = [element.attr("src") or "" for element in document.select("img")]
    hidden = _take_out_hidden(document, sheet)
    if "-override" in sheet or document.select_one('bdo,[style*="-override" i]'):
        _reverse_overridden(document, sheet)
    return Page("\n".join([*_paragraphs(document), rest, hidden]), links + images, len(images), len(hidden), tags)


def _paragraphs(document: Document) -> list[str]:
    comments = document.xpath("//comment()")
    for comment in comments if isinstance(comments, list) else ():
        if isinstance(comment, turbohtml.Comment):
            comment.extract()
    document.strip_tags(_COMMONEST_INLINE)
    document.strip_tags(_INLINE)
    if root := document.root:
        root.normalize()
    # In HTML the end of a line does not end a paragraph, and so does not end an override.
    return [text.replace("\n", " ") if RIGHT_TO_LEFT_OVERRIDE in text else text for text in document.strings]


def _take_out_hidden(document: Document, sheet: str) -> str:
    """Their text is returned to be read last, so that nothing is lost if it was visible after all."""
    classes = _classes(sheet, _HIDING)
    selector = f":is([style],[hidden]{',[class]' if classes else ''}):not(img,{_BLOCKS})"
    hidden = [
        element
        for element in document.select(selector)
        if element.attr("hidden") is not None or _has_style(element, _HIDING, classes)
    ]
    pieces = []
    for element in reversed(hidden):  # inner ones first, so that no text is taken twice
        pieces.append(" ".join(element.extract().strings))
    return "".join(reversed(pieces))


def _reverse_overridden(document: Document, sheet: str) -> None:
    overriding, right_to_left = _classes(sheet, _OVERRIDE), _classes(sheet, _RIGHT_TO_LEFT)
    done: set[Element] = set()
    for element in document.select("bdo,[style],[class]"):
        if element in done or not (element.tag == "bdo" or _has_style(element, _OVERRIDE, overriding)):
            continue
        if _attribute(element, "dir").lower() == "rtl" or _has_style(element, _RIGHT_TO_LEFT, right_to_left):
            done.update(element.select("*"))
            for line_break in element.select("br,p,div"):
                line_break.insert_before(turbohtml.Text(" "))
            element.set_text(reversed_on_display(element.text))


def _attribute(element: Element, name: str) -> str:
    return (element.attr(name) or "")[:_MAX_CHARS]


def _has_style(element: Element, wanted: re.Pattern[str], classes: set[str]) -> bool:
    if classes and not classes.isdisjoint(_attribute(element, "class").lower().split(maxsplit=_MAX_CLASSES)):
        return True
    return _declares(_attribute(element, "style"), wanted)


@lru_cache(maxsize=1024)  # a page repeats a few styles many times
def _declares(style: str, wanted: re.Pattern[str]) -> bool:
    return bool(wanted.search(style.lower()))


def _classes(sheet: str, wanted: re.Pattern[str]) -> set[str]:
    """The classes that end the selectors of rules with such a declaration."""
    *befores, _ = wanted.split(sheet, _MAX_RULES)
    selectors = [before.rpartition("}")[2].rpartition("{")[0] for before in befores]
    return {name for each in selectors for name in _LAST_CLASS.findall(each[-_MAX_CHARS:])}
