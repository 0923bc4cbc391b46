"""What another filter has said of a message. config/junk.sieve files on the same signs."""

import re

from milter_nb.mail import headers
from milter_nb.mail.extract import SUBJECT_TAGS

# SpamAssassin's headers, then Rspamd's. Rspamd writes none on good mail unless it is asked to.
_SAYS_SPAM = re.compile(
    rb"(?i)\nX-(?:Spam-Flag:\s*yes|Spam-Status:\s*yes|Spam:\s*yes"
    rb"|Spamd-Result:\s*default:\s*true|Rspamd-Action:\s*(?:add.header|rewrite.subject|reject))"
)
# Rspamd's rewrite_subject action adds no header.
_TAG = re.compile(SUBJECT_TAGS, re.I)
_SUBJECT_BYTES = 100


def says_spam(raw: bytes, head: headers.Head) -> bool:
    if _SAYS_SPAM.search(b"\n" + raw[: min(head.body, headers.MAX_BLOCK_BYTES)]):
        return True
    return bool(_TAG.match(headers.shown(head.fields.get(b"subject", b""), _SUBJECT_BYTES, "")))
