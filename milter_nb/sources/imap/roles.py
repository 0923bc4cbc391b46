"""What a folder is for."""

from enum import Enum, auto


class Role(Enum):
    """In the order of reading, so that a message found both as spam and as ham ends up as ham."""

    JUNK = auto()
    #: New mail lands here unsorted.
    INBOX = auto()
    #: Somebody, or their own rule, put the mail here.
    OWN = auto()
    #: It teaches no lessons, only whom the user writes to.
    SENT = auto()
