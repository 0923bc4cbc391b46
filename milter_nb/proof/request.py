"""What a proof is asked about."""

from collections.abc import Sequence
from typing import NamedTuple

from milter_nb.config.values import Address

#: No answer within this time means no proof.
SECONDS = 3.0
PROVEN = b"proven"


class Request(NamedTuple):
    raw: bytes
    #: The domain in From.
    domain: str
    #: For SPF, which stored mail does not allow.
    envelope_sender: str
    client: str
    #: Empty for the system's.
    name_servers: Sequence[Address]
