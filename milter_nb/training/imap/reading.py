"""Look at a folder and fetch from it, changing nothing: EXAMINE and BODY.PEEK only."""

import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError

from milter_nb.mail.extract import MAX_MESSAGE_BYTES, TEXT_BYTES, Reader

#: Enough for a message's identity, and for all of nearly every message.
FIRST_BYTES = 384 << 10
_HEADERS_ALLOWANCE = 4 << 10
_KEYWORDS = {1: ("$Junk", "Junk"), 0: ("$NotJunk", "NonJunk", "NotJunk")}


class Contents(NamedTuple):
    validity: int
    #: By UID: 1 if marked as junk, 0 if marked as not junk, else None.
    keywords: dict[int, int | None]
    unread: set[int]


class Fetched(NamedTuple):
    uid: int
    raw: bytes
    arrived: float


def examine(client: IMAPClient, folder: str) -> tuple[int, set[str]]:
    """Its UIDVALIDITY, and the flags in use there."""
    status = client.select_folder(folder, readonly=True)
    flags = {flag.decode("latin-1").lower() for flag in status.get(b"FLAGS", ())}
    return int(status.get(b"UIDVALIDITY", 0)), flags


def contents(client: IMAPClient, folder: str, *, inbox: bool) -> Contents:
    validity, flags = examine(client, folder)
    # Some mail programs move a message by copying it and flagging the original.
    keywords: dict[int, int | None] = dict.fromkeys(client.search("UNDELETED"))
    marked: dict[int, set[int]] = {
        # Exchange has no keywords, and refuses a search for one.
        label: {uid for name in names if name.lower() in flags for uid in client.search(["KEYWORD", name])}
        for label, names in _KEYWORDS.items()
    }
    for label, uids in marked.items():
        keywords |= dict.fromkeys((uids - marked[1 - label]) & keywords.keys(), label)
    return Contents(validity, keywords, set(client.search("UNSEEN")) if inbox else set())


def fetch(client: IMAPClient, uids: Sequence[int], reader: Reader) -> Iterator[Fetched]:
    """Those that the server can still give."""
    try:
        replies = client.fetch(uids, ["INTERNALDATE", f"BODY.PEEK[]<0.{FIRST_BYTES}>"])
    except IMAPClientAbortError:
        raise
    except IMAPClientError:
        for uid in uids if len(uids) > 1 else ():
            yield from fetch(client, [uid], reader)
        return
    for uid in uids:
        raw, date = _body(replies.get(uid, {})), replies.get(uid, {}).get(b"INTERNALDATE")
        if raw is not None:
            if len(raw) == FIRST_BYTES and len(reader.extract(raw).text) < TEXT_BYTES - 10:
                raw += _rest_of_text(client, uid)
            yield Fetched(uid, raw, date.timestamp() if date else time.time())


def _body(reply: dict[bytes, Any]) -> bytes | None:
    return next((value for key, value in reply.items() if key.startswith(b"BODY[")), None)


def _rest_of_text(client: IMAPClient, uid: int) -> bytes:
    """As far as the last part that could hold text, and not the attachments behind it."""
    structure = client.fetch([uid], ["BODY"]).get(uid, {}).get(b"BODY")
    needed = position = FIRST_BYTES // 8
    waiting = [structure] if structure else []
    while waiting:
        part = waiting.pop()
        if isinstance(part[0], list):
            waiting += reversed(part[0])
            continue
        position += int(part[6]) + _HEADERS_ALLOWANCE
        if part[0].lower() in (b"text", b"message"):
            needed = min(position, MAX_MESSAGE_BYTES)
    if needed <= FIRST_BYTES:
        return b""
    return _body(client.fetch([uid], [f"BODY.PEEK[]<{FIRST_BYTES}.{needed - FIRST_BYTES}>"]).get(uid, {})) or b""
