"""Where a message came from: the record that a lesson keeps, and what the model reads from it."""

import re
from enum import Enum, IntEnum, auto
from typing import NamedTuple

from milter_nb.mail import headers, networks
from milter_nb.mail.addresses import author_in, domain_of
from milter_nb.mail.domains import are_aligned, is_freemail, organisation_of
from milter_nb.mail.headers import Head
from milter_nb.mail.trace import NAME_UNKNOWN, Hop

#: With these fields alone, a message has the same origin as with all.
FIELDS = ("Received", "From", "DKIM-Signature", "Delivered-To")

_NAME_CHARS = 254  # of a domain or an address (RFC 5321 section 4.5.3.1)
_SIGNING_DOMAIN = re.compile(rb"(?:\A|;)\s*+d\s*+=\s*+([\w.-]++)")


class Client(Enum):
    #: It is not known, or is inside the site, or the lookup of its name got no answer.
    UNSEEN = auto()
    NAMELESS = auto()
    #: Its HELO is in another organisation than its name.
    FOREIGN_HELO = auto()
    WELL_NAMED = auto()


class Proof(IntEnum):
    NONE = 0
    #: By DKIM, and by another organisation than that of From.
    SIGNED = 1
    #: By DKIM or SPF, for the organisation of From.
    ALIGNED = 2


class Finding(NamedTuple):
    """What DNS has said of a message's origin."""

    proof: Proof = Proof.NONE
    #: What we were told of the client cannot be relied on: it has a name after all, or our own DNS is down.
    is_blind: bool = False

    def joined(self, other: "Finding") -> "Finding":
        return Finding(max(self.proof, other.proof), self.is_blind or other.is_blind)


class Origin(NamedTuple):
    """Each field is in lower case, and empty if it is not known."""

    client: str = ""
    #: The name that leads back to the client's address, or NAME_UNKNOWN. Empty for a client that has none.
    name: str = ""
    helo: str = ""
    #: The domain of a recipient, which is one of ours.
    recipient: str = ""
    #: The address in From, and the domain that claims to have signed: one that is aligned with From, or else the first.
    author: str = ""
    signer: str = ""

    @property
    def is_known(self) -> bool:
        return bool(self.client)

    @property
    def claim(self) -> Proof:
        """What its signature would prove."""
        if not self.signer:
            return Proof.NONE
        return Proof.ALIGNED if are_aligned(self.signer, domain_of(self.author)) else Proof.SIGNED

    def may_pass_spf(self, envelope_sender: str) -> bool:
        return bool(self.client) and are_aligned(domain_of(envelope_sender), domain_of(self.author))


class Source(NamedTuple):
    """An origin in the terms in which it is counted, and what kind of mail came from there."""

    client: Client
    #: These two are the client's, and empty if it is unseen.
    organisation: str
    network: str
    #: The organisation that claims to have signed, and what that would prove.
    signer: str
    claim: Proof
    #: The organisation in From, or at a freemail service the address.
    sender: str
    is_freemail: bool
    #: From is in the recipient's own organisation.
    is_to_own_domain: bool
    author: str
    from_field: bytes
    is_html: bool
    is_reply: bool

    @property
    def domain(self) -> str:
        return domain_of(self.author)


def origin_of(raw: bytes, head: Head, hop: Hop) -> Origin:
    author = _clean(author_in(head.fields.get(b"from", b"")))
    recipient = hop.recipient or head.fields.get(b"delivered-to", b"").decode("latin-1").strip()
    return Origin(
        client=_clean(hop.address),
        name=_clean(hop.name),
        helo=_clean(hop.helo or hop.name),  # as Postfix and Exim write it
        recipient=_clean(domain_of(recipient)) if hop.address else "",
        author=author,
        signer=_signer(raw, head, domain_of(author)) if b"dkim-signature" in head.fields else "",
    )


def source_of(origin: Origin, from_field: bytes, *, is_html: bool, is_reply: bool) -> Source:
    network = networks.public_network(origin.client) if origin.name != NAME_UNKNOWN else ""
    organisation = organisation_of(origin.name) if network else ""
    if not network:
        client = Client.UNSEEN
    elif not organisation:
        client = Client.NAMELESS
    else:
        client = Client.WELL_NAMED if organisation_of(origin.helo) == organisation else Client.FOREIGN_HELO
    domain = organisation_of(domain_of(origin.author))
    is_free = is_freemail(domain)
    return Source(
        client=client,
        organisation=organisation,
        network=network,
        signer=organisation_of(origin.signer),
        claim=origin.claim,
        sender=origin.author if is_free else domain,
        is_freemail=is_free,
        is_to_own_domain=not is_free and are_aligned(origin.recipient, domain),
        author=origin.author,
        from_field=from_field,
        is_html=is_html,
        is_reply=is_reply,
    )


def _signer(raw: bytes, head: Head, from_domain: str) -> str:
    claims = map(_SIGNING_DOMAIN.search, headers.each_value(raw, head, b"dkim-signature"))
    domains = [_clean(claim[1].decode()) for claim in claims if claim]
    return next((domain for domain in domains if are_aligned(domain, from_domain)), domains[0] if domains else "")


def _clean(text: str) -> str:
    text = text[:_NAME_CHARS].lower().rstrip(".")
    return text if text.isprintable() else "".join(filter(str.isprintable, text))
