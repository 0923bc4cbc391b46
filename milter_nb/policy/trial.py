"""In a trial, compare our verdict with that of the filter that is really at work."""

import re
from typing import NamedTuple

from milter_nb.mail import headers
from milter_nb.mail.claims import Claims
from milter_nb.mail.extract import Reader
from milter_nb.policy.verdict import Action, Verdict

# SpamAssassin's headers, then Rspamd's. Rspamd writes none on good mail unless it is asked to.
_SAYS_SPAM = re.compile(
    rb"(?im)^(?:X-Spam-Flag:\s*yes|X-Spam-Status:\s*yes|X-Spam:\s*yes"
    rb"|X-Spamd-Result:\s*default:\s*true|X-Rspamd-Action:\s*(?:add.header|rewrite.subject|reject))"
)


class Comparison(NamedTuple):
    other_says_spam: bool
    #: The identity under which the message will be learned. It is kept only if the two disagree.
    identity: bytes | None = None

    def given(self, verdict: Verdict) -> "Comparison":
        if verdict.action is Action.UNSCORED or verdict.is_spam == self.other_says_spam:
            return Comparison(self.other_says_spam)
        return self


def comparison_for(claims: Claims, subject: bytes) -> Comparison:
    raw, head = claims
    other_says_spam = bool(_SAYS_SPAM.search(raw, 0, min(head.body, headers.MAX_BLOCK_BYTES)))
    return Comparison(other_says_spam, Reader.identity(raw, head, subject))
