"""Made-up mail that is hard to sort: spam borrows from good mail, new kinds of both turn up, and origin is only a hint."""

from random import Random

from milter_nb.mail.extract import Extract
from milter_nb.mail.origin import Origin

TALK = (
    "{Could we|Shall we} {move|shorten|cancel} the {review|meeting|rehearsal} on {Monday|Tuesday|Friday}?",
    "I have {attached|updated|read} the {draft|minutes|budget|quote} from {yesterday|last week}.",
    "The {backup|build|delivery|repair} {finished|failed|is late}, so I will {try again|ring them} tomorrow.",
    "{Thanks|Cheers} for {your comments|lunch|the lift}, that {helped|was kind}.",
    "Please {send|check|pay} the {invoice|contract|order} when you have a moment.",
    "Let me know if you are {interested|free|still coming}. {Best regards|See you soon}.",
)
OFFERS = (
    "{Save|Get} {10|20|50}% {off|on} {garden tools|winter coats|all books|coffee} this {week|weekend} only.",
    "Our {new collection|spring catalogue|biggest sale} is here, with free {delivery|returns|shipping}.",
    "{Click here|Follow this link} to {view your account|shop now|claim your reward}.",
    "You receive this email because you {signed up|are a member}. {Unsubscribe|Manage your preferences} at any time.",
    "{Do not miss|Last chance for} this {exclusive|limited} offer for our {members|best customers}.",
)
KINDS_OF_SPAM = (
    (
        "Dear {user|customer}, your {mailbox|account|password} {has expired|will be suspended|is almost full}.",
        "{Verify|Confirm|Update} your {details|account|identity} within {24|48} hours to avoid {closure|losing messages}.",
        "You have {three|seven} pending messages that {could not be delivered|are held on the server}.",
    ),
    (
        "I am a {barrister|bank director|widow} and I have a {confidential|profitable} business proposal for you.",
        "The sum of {4.5|12|20} million dollars {awaits|will be transferred to} you as the {beneficiary|next of kin}.",
        "Kindly {reply|contact me} with your full name, {address|country} and phone number.",
    ),
    (
        "We are a {leading|professional} {manufacturer|supplier|factory} of {LED lights|moulds|steel parts} in China.",
        "We offer {competitive prices|high quality|free samples}, and hope for {long term|good} cooperation.",
        "If you are interested, I will send our {catalog|price list} for your reference.",
    ),
    (
        "I visited your website and noticed that it does not {rank|appear} on the first page of {Google|search results}.",
        "Our team can {redesign your site|increase your traffic|bring you leads} at an affordable {price|cost}.",
        "May I send you a {proposal|free report|quote} and our {packages|portfolio}?",
    ),
)
KNOWN_KINDS = 2  # of spam; the others first come after the lessons


def mail(seed, count, *, later=False):
    """As (kind, extract), where the kind is talk, offer or spam. Only `later` mail has offers from many shops."""
    chance = Random(seed)
    kinds = chance.choices(["talk", "offer", "spam"], [5, 2 if later else 0.2, 4], k=count)
    return [(kind, _extract(chance, kind, later)) for kind in kinds]


def _extract(chance, kind, later):
    def sentences(patterns, count):
        pieces = (pattern.replace("}", "{").split("{") for pattern in chance.choices(patterns, k=count))
        return ["".join(chance.choice(piece.split("|")) for piece in each) for each in pieces]

    if kind == "spam":
        own = chance.choice(KINDS_OF_SPAM if later else KINDS_OF_SPAM[:KNOWN_KINDS])
        lines = sentences(own, chance.randint(1, 3)) + sentences(OFFERS + TALK[-2:], chance.randint(0, 2))
        domain = f"x{chance.getrandbits(24):x}.example"
        setup = chance.choices(["nameless", "foreign HELO", "unsigned", "signed"], [9, 3, 7, 1])[0]
    elif kind == "offer":
        lines, domain, setup = sentences(OFFERS, 4), f"shop{chance.randrange(40 if later else 2)}.example", "signed"
    else:
        lines = sentences(TALK, chance.randint(1, 4)) + sentences(OFFERS, int(chance.random() < 0.15))
        firm = chance.randrange(40 if later else 25)
        domain, setup = f"firm{firm}.example", "nameless" if firm == 0 else "unsigned" if firm % 3 == 0 else "signed"
    chance.shuffle(lines)
    origin = Origin(
        client=f"2001:db8:{Random(domain).getrandbits(16):x}::1",
        name="" if setup == "nameless" else f"mail.{domain}",
        helo="desktop" if setup in ("nameless", "foreign HELO") else f"mail.{domain}",
        author=f"office@{domain}",
        signer=domain if setup == "signed" else "",
    )
    is_html = kind == "offer" or (kind == "spam" and chance.random() < 0.5)
    subject = " ".join(lines[0].split()[:5])
    return Extract(
        " ".join(lines).encode(), subject.encode(), origin.author.encode(), parts=b"text/html" * is_html, origin=origin
    )
