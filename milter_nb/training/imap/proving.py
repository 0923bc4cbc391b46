"""Whether a correspondent's message that is being called spam was really theirs. Spam often forges such a sender."""

from milter_nb import proof
from milter_nb.config.settings import Settings
from milter_nb.mail import headers
from milter_nb.mail.claims import Claims
from milter_nb.mail.origin import Finding, Proof
from milter_nb.training.preparing import Learnable


def checked(settings: Settings, raw: bytes, message: Learnable) -> Learnable:
    from milter_nb.proof.prover import inquiry_into  # here, since most runs need none of its libraries

    claims, aligned = Claims(raw, headers.split(raw)), Finding(Proof.ALIGNED)
    inquiry = inquiry_into(claims, message.itself.origin, claims.return_path(), [aligned], settings.dns.servers)
    return message._replace(itself=message.itself._replace(is_proven=inquiry.finding(proof.SECONDS) == aligned))
