"""Failures that a person can act on, and how to tell of the others without leaking mail."""

import errno


class MilterNBError(Exception):
    """Each line of the message names one cause and its fix."""


def about(error: OSError) -> MilterNBError:
    fix = "free some space on its disk" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "put that right"
    return MilterNBError(f"{error.filename or 'cannot go on'}: {error.strerror}; {fix}, and run this again")


def safe_summary(error: BaseException) -> str:
    """The kind of an unexpected error and where it arose. Its own text could quote mail."""
    trace, place = error.__traceback__, ""
    while trace:
        module = trace.tb_frame.f_globals.get("__name__", "")
        place = f" at {module}:{trace.tb_lineno}" if module.startswith("milter_nb") else place
        trace = trace.tb_next
    cause = f" ({error.strerror})" if isinstance(error, OSError) and error.strerror else ""
    return f"{type(error).__name__}{cause}{place}"


def printable(text: str) -> str:
    """Text from mail, servers or file names, made harmless for a terminal or a log line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
