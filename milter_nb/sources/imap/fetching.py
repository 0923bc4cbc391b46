"""Fetch messages from the open folder, without the bulk of their large attachments."""

import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from milter_nb.mail.extract import MAX_MESSAGE_BYTES
from milter_nb.sources.imap.connection import Connection, RefusedError

#: Enough for a message's identity, and for all of nearly every message.
FIRST_BYTES = 384 << 10
# Of a large attachment, only this much is fetched at its start, and a little at its end.
_KEPT_BYTES, _KEPT_AT_END = 64 << 10, 1 << 10


class Fetched(NamedTuple):
    uid: int
    raw: bytes
    arrived: float


class Unfetched(NamedTuple):
    uid: int
    cause: str


def fetch(connection: Connection, uids: Sequence[int]) -> Iterator[Fetched | Unfetched]:
    """One result for each UID. A message that the server cannot give costs only itself."""
    for found in _fetch_section(connection, uids, [f"BODY.PEEK[]<0.{FIRST_BYTES}>"]):
        if isinstance(found, Fetched) and len(found.raw) == FIRST_BYTES:
            try:
                found = found._replace(raw=found.raw + _rest(connection, found.uid))
            except RefusedError as error:
                found = Unfetched(found.uid, str(error))
        yield found


def fetch_headers(
    connection: Connection, uids: Sequence[int], names: Sequence[str], body_bytes: int = 0
) -> Iterator[Fetched | Unfetched]:
    """The named fields, and so much of the body."""
    body = [f"BODY.PEEK[TEXT]<0.{body_bytes}>"] if body_bytes else []
    return _fetch_section(connection, uids, [f"BODY.PEEK[HEADER.FIELDS ({' '.join(names)})]", *body])


def _fetch_section(connection: Connection, uids: Sequence[int], sections: list[str]) -> Iterator[Fetched | Unfetched]:
    try:
        replies = connection.ask(lambda client: client.fetch(uids, ["INTERNALDATE", *sections]))
    except RefusedError as error:
        if len(uids) == 1:
            yield Unfetched(uids[0], str(error))
        else:
            for uid in uids:
                yield from _fetch_section(connection, [uid], sections)
        return
    for uid in uids:
        reply = replies.pop(uid, {})
        raw, date = _body(reply), reply.get(b"INTERNALDATE")
        if raw is None:
            yield Unfetched(uid, "the server sent nothing")
        else:
            yield Fetched(uid, raw, date.timestamp() if date else time.time())


def can_fetch(connection: Connection, uid: int) -> bool:
    try:
        return _slice(connection, uid, range(1)) != b""
    except RefusedError:
        return False


def _rest(connection: Connection, uid: int) -> bytes:
    """What follows the first bytes. Every part's headers are in it, so it teaches what the whole message would."""
    reply = connection.ask(lambda client: client.fetch([uid], ["RFC822.SIZE", "BODY"])).get(uid, {})
    size = reply.get(b"RFC822.SIZE", MAX_MESSAGE_BYTES)
    try:
        gaps = _inside_attachments(reply[b"BODY"], size)
    except (LookupError, TypeError, ValueError, AttributeError):
        raise RefusedError("the server's account of its parts could not be read") from None
    pieces, position = [], FIRST_BYTES
    for gap in [*gaps, range(MAX_MESSAGE_BYTES, MAX_MESSAGE_BYTES)]:
        if wanted := range(position, min(gap.start, MAX_MESSAGE_BYTES)):
            pieces.append(_slice(connection, uid, wanted))
        position = max(position, gap.stop)
    return b"".join(pieces)


def _inside_attachments(structure: Any, size: int) -> list[range]:
    """The server gives each part's size but not its place. That is known to within the size of all the headers."""
    leaves, waiting = [], [structure]
    while waiting:
        part = waiting.pop()
        if isinstance(part[0], list):
            waiting += reversed(part[0])
        else:
            leaves.append((part[0].lower() in (b"text", b"message"), int(part[6])))  # RFC 9051 section 7.5.2
    headers = max(0, size - sum(length for _, length in leaves))
    gaps, earliest_start = [], 0
    for is_text, length in leaves:
        gap = range(earliest_start + headers + _KEPT_BYTES, earliest_start + length - _KEPT_AT_END)
        if gap and not is_text:
            gaps.append(gap)
        earliest_start += length
    return gaps


def _slice(connection: Connection, uid: int, wanted: range) -> bytes:
    item = f"BODY.PEEK[]<{wanted.start}.{len(wanted)}>"
    return _body(connection.ask(lambda client: client.fetch([uid], [item])).get(uid, {})) or b""


def _body(reply: dict[bytes, Any]) -> bytes | None:
    """The sections that it holds, with HEADER before TEXT."""
    sections = [reply[key] for key in sorted(reply) if key.startswith(b"BODY[") and reply[key] is not None]
    return b"".join(sections) if sections else None
