"""Made-up mail, the same for the same number. Every name and address in it is a placeholder."""

from email.utils import formatdate
from random import Random

_HAM = (
    "{Could we|Shall we|Let us} {move|keep|shorten} the {review|planning meeting|release call} "
    "{on|to} {Monday|Tuesday|Thursday|Friday}?",
    "I {have attached|sent you|updated} the {draft|minutes|budget|test results} from {yesterday|last week|Monday}.",
    "The {backup|build|migration|upgrade} {finished|failed|is still running} on the {staging|mail|file} server.",
    "{Thanks|Many thanks|Cheers} for {your comments|the patch|lunch|the lift}, that {helped|was kind|fixed it}.",
    "{Do you know|Can you check|Remind me} {whether|when} the {train|parcel|plumber|choir} {arrives|is due}?",
    "We {agreed|decided|forgot} to {rewrite|postpone|measure} the {parser|chapter|garden plan} before the holidays.",
    "My {sister|neighbour|colleague} is {visiting|away|cooking} this weekend, so {come along|I may be late}.",
)
_SPAM = (
    "{CONGRATULATIONS|Dear winner|Dear friend}! You have {won|been selected for} a {cash prize|free cruise|gift card}!",
    "{Claim|Collect|Unlock} your {bonus|reward|$5,000} {now|today only|before midnight}, no {credit check|risk}!",
    "{Cheap|Discount|Genuine} {pills|watches|meds} at {90%|80%|75%} off, with {discreet|free} worldwide shipping.",
    "Your {account|mailbox|wallet} {will be suspended|is locked}: {verify|confirm} your password immediately.",
    "{Earn|Make} {$900|$3,000} a {day|week} from home with this {secret|guaranteed} {crypto|casino} system!",
    "{Click here|Act now|Order now} at http://{win|deals|secure-login}.example.com/{offer|claim} to {profit|save}!",
    "This {exclusive|limited|amazing} offer {expires|ends} soon. To {unsubscribe|be removed}, reply STOP.",
)
_SENDERS = (
    "{ada|bob|carol|dan|erin}@example.{org|net}",
    "{winner|offers|security|promo}{7|24|365}@{win|deals|notice}.example.com",
)
_FIRST_DAY = 1_700_000_000


def ham(number: int) -> bytes:
    return _message(number, spam=False)


def spam(number: int) -> bytes:
    return _message(number, spam=True)


def _message(number: int, *, spam: bool) -> bytes:
    chance = Random(2 * number + spam)

    def fill(pattern: str) -> str:
        pieces = pattern.replace("}", "{").split("{")
        return "".join(chance.choice(piece.split("|")) for piece in pieces)

    subject, *lines = [fill(pattern) for pattern in chance.sample(_SPAM if spam else _HAM, 5)]
    head = [
        f"From: {fill(_SENDERS[spam])}",
        "To: ada@example.org",
        f"Subject: {' '.join(subject.split()[:7])}",
        f"Date: {formatdate(_FIRST_DAY + 3600 * number)}",
        f"Message-ID: <{chance.getrandbits(64):x}@example.org>",
    ]
    return "\n".join([*head, "", *lines, ""]).encode()
