"""Every family of features, in one table. Hashing, `explain` and the history all read it.

A text family's features are hashed into slots, and weighted by what there was
to learn. An origin family gives each message one feature, which is counted plainly.
"""

from collections.abc import Callable
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from milter_nb.mail.extract import Extract
from milter_nb.mail.folding import fold
from milter_nb.mail.origin import Client, Proof, Source
from milter_nb.mail.text import edges, first_bytes

# A greeting and a signature say more than the middle of a text does, and 4-grams are too many to take from all of it.
_EDGE_BYTES, _GRAM_BYTES, _SENDER_BYTES = 120, 750, 200


class Place(StrEnum):
    """Where in a message evidence is read. `explain` gives the name in lower case, and the history the value."""

    SUBJECT = "its subject"
    SENDER = "its From field"
    HEADER = "its headers"
    LINK = "its links"
    PART = "its attachments"
    TEXT = "its wording"
    PASSAGE = "one passage of its text"
    MEASURES = "its measures"
    ORIGIN = "its origin"


class Clue(NamedTuple):
    """Some evidence, in words that a person can read."""

    place: Place
    text: str


class Unit(Enum):
    WORDS_AND_PAIRS = auto()
    WORDS = auto()
    #: Runs of four bytes.
    GRAMS = auto()


class Folded(NamedTuple):
    """An extract, and those of its fields that several families read, folded once."""

    extract: Extract
    subject: bytes
    sender: bytes
    #: With the subject before it.
    text: bytes

    @classmethod
    def of(cls, extract: Extract) -> "Folded":
        subject = fold(extract.subject)
        return cls(extract, subject, fold(extract.sender), b"%s %s " % (subject, fold(extract.text)))


class TextFamily(NamedTuple):
    place: Place
    unit: Unit
    read: Callable[[Folded], bytes]
    #: The place that its text starts with, if that is another.
    led_by: Place | None = None

    @property
    def in_starter(self) -> bool:
        """Headers differ more from one site or archive to the next than between spam and ham."""
        return self.place not in (Place.HEADER, Place.SENDER)


class OriginFamily(NamedTuple):
    #: It fits "... has sent spam here".
    who: str
    #: Empty if the message has no feature of this family.
    read: Callable[[Source], str]
    #: A sender can write this feature, so it earns credit only with such a proof, and blame without.
    needs: Proof = Proof.NONE


def _signer(source: Source) -> str:
    """Lessons are not verified, so a claim from a badly run client must not count against the domain that it names."""
    return source.signer if source.client in (Client.WELL_NAMED, Client.UNSEEN) else ""


def _sender_at_its_server(source: Source) -> str:
    """So a forgery from elsewhere is no part of a sender's record."""
    return source.sender and f"{source.sender} {source.organisation or source.network}"


SIGNER = OriginFamily("the domain that signed it", _signer, Proof.SIGNED)
SENDER = OriginFamily("its sender", _sender_at_its_server, Proof.ALIGNED)

#: A new row changes the features, so raise VERSION in model/recipe.py with it. Origin goes from general to particular.
FAMILIES: tuple[TextFamily | OriginFamily, ...] = (
    TextFamily(Place.TEXT, Unit.WORDS_AND_PAIRS, lambda m: m.text, Place.SUBJECT),
    TextFamily(Place.TEXT, Unit.WORDS_AND_PAIRS, lambda m: edges(m.text, _EDGE_BYTES, _EDGE_BYTES), Place.SUBJECT),
    TextFamily(Place.HEADER, Unit.WORDS_AND_PAIRS, lambda m: m.sender + b" " + fold(m.extract.headers), Place.SENDER),
    TextFamily(Place.SUBJECT, Unit.WORDS, lambda m: m.subject),
    TextFamily(Place.LINK, Unit.WORDS, lambda m: fold(m.extract.links)),
    TextFamily(Place.PART, Unit.WORDS, lambda m: fold(m.extract.parts)),
    TextFamily(Place.TEXT, Unit.GRAMS, lambda m: edges(m.text, _GRAM_BYTES, _GRAM_BYTES), Place.SUBJECT),
    TextFamily(Place.SENDER, Unit.GRAMS, lambda m: first_bytes(m.sender, _SENDER_BYTES)),
    OriginFamily("the client's organisation", lambda s: s.organisation),
    OriginFamily("the client's network", lambda s: s.network),
    SIGNER,
    SENDER,
)


def _with(unit: Unit) -> list[TextFamily]:
    return [family for family in FAMILIES if isinstance(family, TextFamily) and family.unit is unit]


PAIRS, GRAMS = _with(Unit.WORDS_AND_PAIRS), _with(Unit.GRAMS)
WORDS = PAIRS + _with(Unit.WORDS)
#: The groups of a message's hashed features, in their order. A family with pairs has two.
GROUPS = WORDS + PAIRS + GRAMS
#: Those that a message's own log-odds come from, the text first.
PLACES = [*dict.fromkeys(family.place for family in GROUPS), Place.PASSAGE]
ORIGIN = [family for family in FAMILIES if isinstance(family, OriginFamily)]
