"""A building block for regular expressions that strangers' mail is run through."""


def run_of(pattern: str) -> str:
    """Any number of `pattern`, in linear time and constant memory, because none is ever given back.

    Before 3.11.5, and so on Debian 12, Python keeps what a failed last repeat
    of `(?:...)*+` had consumed. An alternative that fails at once rewinds it.
    """
    return f"(?:{pattern}|(?!))*+"
