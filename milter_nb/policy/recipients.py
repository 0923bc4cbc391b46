"""Which account and which thresholds an address stands for."""

import re

from milter_nb.config.settings import Limits, Personal, Settings


def names_for(recipient: str, personal: Personal) -> list[str]:
    """What a recipient may be known as, the most exact first: addresses, then the bare user."""
    address = recipient.strip().strip("<>").lower()
    local, at, domain = address.rpartition("@") if "@" in address else (address, "", "")
    user = re.split(f"(?<=.)[{re.escape(personal.delimiter)}]", local)[0]
    names = [address, user + at + domain, user]
    for name in (*names, at + domain):
        if alias := personal.aliases.get(name):
            return [address, alias, alias.partition("@")[0]]
    return names


def limits_for(recipient: str, settings: Settings) -> Limits:
    thresholds = settings.thresholds
    if thresholds.recipients:
        names = names_for(recipient, settings.personal)
        domain = names[0].rpartition("@")[2]
        for name in (*names, domain):
            if name in thresholds.recipients:
                return thresholds.recipients[name]
    return thresholds.site


def are_told_apart(settings: Settings) -> bool:
    """Whether two recipients can get different verdicts on one message."""
    return settings.personal.enabled or bool(settings.thresholds.recipients)
