"""Whether a message is one that somebody here is waiting for."""

import time
from typing import NamedTuple

from milter_nb.config.settings import Milter
from milter_nb.mail.addresses import domain_of
from milter_nb.mail.claims import Claims
from milter_nb.mail.domains import is_freemail, organisation_of
from milter_nb.model.correspondents import Correspondents
from milter_nb.policy import lists
from milter_nb.policy.verdict import Envelope, Reason


class Trust(NamedTuple):
    """The rule that applies as the message stands, and the one that would if its From were proven."""

    unproven: Reason | None = None
    proven: Reason | None = None


def trust_in(
    claims: Claims, envelope: Envelope, known: Correspondents, settings: Milter, *, is_from_usual_network: bool
) -> Trust:
    if not (len(known.hashes) or settings.allowed_senders):
        return Trust()
    bounce, now = claims.bounce(envelope.sender), time.time()
    if any(known.may_bounce(message_id, to, now) for message_id in bounce.message_ids for to in bounce.recipients):
        return Trust(Reason.BOUNCE)
    author = claims.sole_author()
    if author is None:
        return Trust()
    if is_from_usual_network and lists.is_listed(author, settings.allowed_senders):
        return Trust(Reason.ALLOWED_AT_USUAL_NETWORK)
    trust = Trust(*(_rule_for(author, claims, known, settings, proven=proven) for proven in (False, True)))
    return trust._replace(unproven=None) if _is_ours(domain_of(author), envelope, known) else trust


def _rule_for(author: str, claims: Claims, known: Correspondents, settings: Milter, *, proven: bool) -> Reason | None:
    is_correspondent = known.trust(author, proven=proven) and not claims.is_from_its_list(author)
    if is_correspondent and any(known.sent_to(message_id, author) for message_id in claims.answered_ids()):
        return Reason.REPLY
    if lists.is_listed(author, settings.allowed_senders):
        return Reason.ALLOWED_SENDER if proven else Reason.UNPROVEN_ALLOWED_SENDER
    if is_correspondent:
        return Reason.CORRESPONDENT if proven else Reason.UNPROVEN_CORRESPONDENT
    return None


def _is_ours(domain: str, envelope: Envelope, known: Correspondents) -> bool:
    """Our own users' addresses are the ones that spam forges most, and their real mail comes from a login."""
    recipients = [domain_of(each.strip("<>").lower()) for each in envelope.recipients]
    return (domain in recipients or known.is_our_domain(domain)) and not is_freemail(organisation_of(domain))
