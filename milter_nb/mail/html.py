"""HTML as it is displayed: its text, where it links to, and how much it hides."""

import re
from typing import NamedTuple

import turbohtml

from milter_nb.mail.hidden import remove_hidden

#: The tags of one message that are laid out. A tree costs some 250 bytes a tag.
MAX_TAGS = 60_000

# Any other tag, known or made up, can sit inside a word without breaking it.
_INLINE = (
    ":not(address,article,aside,blockquote,body,br,button,caption,center,dd,details,div,dl,dt,"
    "fieldset,figcaption,figure,footer,h1,h2,h3,h4,h5,h6,header,hr,html,legend,li,main,nav,ol,"
    "option,p,pre,section,summary,table,tbody,td,textarea,tfoot,th,thead,tr,ul)"
)
_NEVER_SHOWN = "head,style,script,title,template,iframe,noembed,noframes"
_TAG = re.compile(r"<[^<>]*+>")
_LEADING_TAGS = re.compile(r"(?:\s*+<[^<>]*+>)*+")
_CRUDE_CHARS = 1 << 20


class Page(NamedTuple):
    text: str
    links: list[str]
    images: int
    hidden: int
    tags: int


def render(source: str, max_tags: int = MAX_TAGS) -> Page:
    """Past `max_tags` the rest is still read, with its tags cut out and its styles ignored."""
    tags, rest = source.count("<"), ""
    if tags > max_tags:
        cut = _nth_tag(source, max_tags)
        blank = _LEADING_TAGS.match(source, cut)
        start = blank.end() if blank else cut
        source, rest = source[:cut], turbohtml.unescape(_TAG.sub(" ", source[start : start + _CRUDE_CHARS]))
    document = turbohtml.parse(source, positions=False)
    sheet = "\n".join([element.text for element in document.select("style")])
    document.remove(_NEVER_SHOWN)
    hidden = remove_hidden(document, sheet)
    links = [element.attr("href") or "" for element in document.select("a[href],area[href]")]
    images = [element.attr("src") or "" for element in document.select("img")]
    document.strip_tags(_INLINE)
    if (root := document.root) is None:
        return Page(rest, [], 0, hidden, tags)
    comments = root.xpath("//comment()")
    for comment in comments if isinstance(comments, list) else ():
        if isinstance(comment, turbohtml.Comment):
            comment.extract()
    root.normalize()
    return Page(" ".join([*root.strings, rest]), links + images, len(images), hidden, tags)


def _nth_tag(source: str, count: int) -> int:
    position = -1
    for _ in range(count + 1):
        position = source.find("<", position + 1)
    return position
