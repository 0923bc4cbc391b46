"""What the parts of a message add up to: its text, its links, and the kinds of thing that it holds."""

import re
from typing import NamedTuple

from milter_nb.mail import html, mime
from milter_nb.mail.html import Page
from milter_nb.mail.mime import Part
from milter_nb.mail.text import first_bytes, last_bytes, visible

#: So much of the visible text is read, and then the end of anything longer.
TEXT_BYTES, ENDING_BYTES = 64 << 10, 4 << 10
#: So much is decoded of a message's text parts, with their markup and blanks, and then the end of the last one.
SOURCE_BYTES, SOURCE_ENDING_BYTES = 2 << 20, 64 << 10
_PART_COST = 1000  # bytes of that which each part counts for, however small it is
# Enough to tell where a message leads and what it carries. More would drown its text.
_LINKS_BYTES, _LINK_BYTES, _MAX_LINKS, _MAX_MARKS = 1000, 120, 20, 20
# With less text than the first, there is nothing to see. With less than the second, there is only "see attached".
_BLANK_BYTES, _COVER_NOTE_BYTES = 20, 100
_PAGE_ENDINGS = (".html", ".htm", ".shtml", ".xhtml", ".svg")

_URL = re.compile(rb"https?://[^\s<>\"']++")
_LONG_QUOTE, _ENOUGH_FOR_A_LINE = re.compile(r"\n>.{120,}+"), re.compile(r"(?s).{70}[^ ]*+ ?")
_FOLDED_LINE = re.compile(r"\r?\n[ \t]")
_EVENT_TEXT = re.compile(r"(?im)^(?:SUMMARY|DESCRIPTION|LOCATION|URL|X-ALT-DESC)(?:;[^:\n]{0,200})?:(.*)")  # RFC 5545
_EVENT_ESCAPE = re.compile(r"\\[nN]|\\(?=[,;])")


class Content(NamedTuple):
    text: bytes
    #: One to a line, as are the marks: the kinds of part, and the attachments' names.
    links: bytes
    marks: bytes
    hidden: int
    images: int


def content_of(body: mime.Body) -> Content:
    # An invitation is put into the calendar wherever it is in the message.
    shown = [part for part in body.shown if part.is_text or _is_event(part)] + list(filter(_is_event, body.spare))
    content = _read(body, shown)
    if len(content.text) < _COVER_NOTE_BYTES and not content.links:
        # So the reader opens whatever else there is.
        is_blank = len(content.text) < _BLANK_BYTES and not content.images
        others = [part for part in body.spare if is_blank and part.is_text and not _is_event(part)]
        others += [
            part for part in body.shown if not part.is_text and (_is_page(part) or (is_blank and part.is_attached_text))
        ]
        if others:
            return _read(body, shown + others)
    return content


def _is_event(part: Part) -> bool:
    return part.type in ("text/calendar", "application/ics")


def _is_page(part: Part) -> bool:
    if part.type in ("text/html", "image/svg+xml"):
        return True
    return not part.is_text and part.filename.lower().endswith(_PAGE_ENDINGS)


def _read(body: mime.Body, parts: list[Part]) -> Content:
    pages, is_complete = _pages(parts)
    text = _visible_text("\n".join([page.text for page in pages]))
    attachments = [part for part in body.shown if not part.is_text][:_MAX_MARKS]
    marks = [visible(f"{part.type} {part.filename}", _LINK_BYTES) for part in attachments]
    if any(part.type == "text/html" for part in parts):
        marks.append(b"text/html")
    if body.over_limit or not is_complete:
        marks.append(b"over-limit")
    targets = [link for page in pages for link in list(dict.fromkeys(page.links))[:_MAX_LINKS]]
    return Content(
        text=text,
        links=_links([*map(_visible_link, targets[:_MAX_LINKS]), *_URL.findall(text)]),
        marks=b"\n".join(dict.fromkeys(marks)),
        hidden=sum(page.hidden for page in pages),
        images=sum(page.images for page in pages),
    )


def _pages(parts: list[Part]) -> tuple[list[Page], bool]:
    """And whether those are all of the parts, whole."""
    pages, bytes_left, tags_left = [], SOURCE_BYTES, html.MAX_TAGS
    for part in parts:
        if bytes_left > 0:
            pages.append(_page(part.opening(bytes_left), max(0, tags_left)))
            tags_left -= pages[-1].tags
        if part.size > bytes_left:
            return [*pages, _page(parts[-1].ending(SOURCE_ENDING_BYTES), max(0, tags_left))], False
        bytes_left -= max(part.size, _PART_COST)
    return pages, tags_left >= 0


def _page(part: Part, max_tags: int) -> Page:
    if _is_page(part):
        return html.render(part.text(), max_tags)
    if _is_event(part):
        values = _EVENT_TEXT.findall(_FOLDED_LINE.sub("", part.text()))
        return Page(_EVENT_ESCAPE.sub(" ", "\n".join(values)), [])
    text = part.text()
    return Page(_LONG_QUOTE.sub(_requoted, text) if ">" in text else text, [])


def _requoted(line: re.Match[str]) -> str:
    """Passages know a quotation by its marks, so one that was never wrapped gets them as if it had been."""
    return _ENOUGH_FOR_A_LINE.sub(lambda words: words[0] + " > ", line[0])


def _visible_text(text: str) -> bytes:
    shown = visible(text, TEXT_BYTES + ENDING_BYTES)
    if len(shown) < TEXT_BYTES + ENDING_BYTES - 4:  # it may have lost part of a character
        return shown
    ending = visible(text.rstrip()[-SOURCE_ENDING_BYTES:], 2 * SOURCE_BYTES)
    return b"%s %s" % (first_bytes(shown, TEXT_BYTES), last_bytes(ending, ENDING_BYTES))


def _visible_link(target: str) -> bytes:
    target = target[: 2 * _LINK_BYTES]
    is_plain = target.isascii() and target.isprintable() and " " not in target  # as nearly all are
    return target.encode() if is_plain else visible(target, _LINK_BYTES)


def _links(targets: list[bytes]) -> bytes:
    clipped = dict.fromkeys(first_bytes(target, _LINK_BYTES) for target in targets[:_LINKS_BYTES])
    wanted = [target for target in clipped if not target.startswith((b"#", b"data:", b"cid:"))]
    return first_bytes(b"\n".join(wanted), _LINKS_BYTES)
