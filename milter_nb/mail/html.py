"""HTML as it is displayed: its text, where it links to, and how much it hides."""

import re
from typing import NamedTuple

import turbohtml

from milter_nb.mail.hidden import remove_hidden
from milter_nb.mail.patterns import run_of

#: What is laid out of one message, in all its parts. A tree costs some 250 bytes a tag.
MAX_TAGS = 60_000
MAX_CHARS = 2_000_000

# Any other tag, known or made up, can sit inside a word without breaking it.
_INLINE = (
    ":not(td,br,tr,p,div,table,tbody,li,center,h1,h2,h3,body,html,address,article,aside,blockquote,"
    "button,caption,dd,details,dl,dt,fieldset,figcaption,figure,footer,h4,h5,h6,header,hr,legend,"
    "main,nav,ol,option,pre,section,summary,textarea,tfoot,th,thead,ul)"
)
_NEVER_SHOWN = "head,style,script,title,template,iframe,noembed,noframes"
_MARKUP = f"<style[^<]*+{run_of('<(?!/style)[^<]*+')}|<!--[^>]*+{run_of('(?<!--)>[^>]*+')}>?|<[^<>]*+>"
_ANY_MARKUP = re.compile(_MARKUP, re.IGNORECASE)
_LEADING_MARKUP = re.compile(run_of(rf"\s++|{_MARKUP}"), re.IGNORECASE)
# An unclosed one of these is copied, with all its attributes, into every later paragraph (WHATWG HTML 13.2.4.3), so
# a small page can make a vast tree. Under a made-up name it is an ordinary element, and each tag makes at most a few.
_FORMATTING_TAG = re.compile(r"<(/?)(?=(?:a|b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u)[\s/>])", re.I)
_CRUDE_CHARS = 1 << 19


class Page(NamedTuple):
    text: str
    links: list[str]
    images: int
    hidden: int
    #: Or what its length comes to in tags, if that is more.
    tags: int


def render(source: str, max_tags: int = MAX_TAGS) -> Page:
    """Past the limits the rest is still read, with its markup cut out and its styles ignored."""
    tags, rest = max(source.count("<"), len(source) * MAX_TAGS // MAX_CHARS), ""
    if tags > max_tags:
        cut = _cut(source, max_tags)
        blank = _LEADING_MARKUP.match(source, cut)
        start = blank.end() if blank else cut
        source, rest = source[:cut], turbohtml.unescape(_ANY_MARKUP.sub(" ", source[start : start + _CRUDE_CHARS]))
    document = turbohtml.parse(_FORMATTING_TAG.sub(lambda tag: tag[0] + "x-", source), positions=False)
    sheet = "\n".join([element.text for element in document.select("style")])
    document.remove(_NEVER_SHOWN)
    comments = document.xpath("//comment()")
    for comment in comments if isinstance(comments, list) else ():
        if isinstance(comment, turbohtml.Comment):
            comment.extract()
    hidden = remove_hidden(document, sheet)
    links = [element.attr("href") or "" for element in document.select("x-a[href],area[href]")]
    images = [element.attr("src") or "" for element in document.select("img")]
    document.strip_tags("x-a,x-font,x-b,img,span,x-strong")  # the commonest, which are slow to rule out below
    document.strip_tags(_INLINE)
    if root := document.root:
        root.normalize()
    return Page(" ".join([*document.strings, rest]), links + images, len(images), hidden, tags)


def _cut(source: str, max_tags: int) -> int:
    """The start of the last tag within the limits."""
    position = 0
    for _ in range(max_tags):
        following = source.find("<", position + 1, max_tags * MAX_CHARS // MAX_TAGS)
        if following < 0:
            break
        position = following
    return position
