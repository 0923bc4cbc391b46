"""Whether a message is one that somebody here is waiting for."""

from typing import NamedTuple

from milter_nb.config.settings import Milter
from milter_nb.mail.addresses import domain_of
from milter_nb.mail.claims import Claims
from milter_nb.model.correspondents import Correspondents
from milter_nb.policy import lists
from milter_nb.policy.verdict import Envelope, Reason


class Trust(NamedTuple):
    """The rule that applies as the message stands, and the one that would if its From were proven."""

    unproven: Reason | None = None
    proven: Reason | None = None


def trust_in(claims: Claims, envelope: Envelope, known: Correspondents, settings: Milter) -> Trust:
    if not (len(known.hashes) or settings.allowed_senders):
        return Trust()
    if any(map(known.sent, claims.bounced_ids(envelope.sender))):
        return Trust(Reason.BOUNCE)
    author = claims.sole_author()
    if author is None:
        return Trust()
    if known.include(author) and any(known.sent_to(message_id, author) for message_id in claims.answered_ids()):
        trust = Trust(Reason.REPLY, Reason.REPLY)
    elif lists.is_listed(author, settings.allowed_senders):
        trust = Trust(Reason.UNPROVEN_ALLOWED_SENDER, Reason.ALLOWED_SENDER)
    elif known.include(author):
        trust = Trust(Reason.UNPROVEN_CORRESPONDENT, Reason.CORRESPONDENT)
    else:
        return Trust()
    # Our own users' addresses are the ones that spam forges most, and their real mail comes from a login.
    domain = domain_of(author)
    is_ours = known.is_our_domain(domain) or any(
        domain_of(each.strip("<>").lower()) == domain for each in envelope.recipients
    )
    return trust._replace(unproven=None) if is_ours else trust
