"""One setting's text to its value. A ValueError completes the sentence "KEY ...".

Values are read from the text as typed, not by YAML's guesses, so that
`user: no`, a folder called 2024 and `socket_mode: 0660` mean what they say.
"""

import ipaddress
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from milter_nb.mail.domains import in_ascii
from milter_nb.mail.networks import Network

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?", re.IGNORECASE)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_UNIX_PATH_BYTES = 107
_USER, _DOMAIN = r"[^@\s<>*,;]+", r"[\w-]+(?:\.[\w-]+)*"


class Address(NamedTuple):
    """A unix socket if `port` is 0, and then `host` is its path."""

    host: str
    port: int = 0

    @property
    def is_unix(self) -> bool:
        return not self.port

    def __str__(self) -> str:
        if self.is_unix:
            return f"unix:{self.host}"
        return f"inet:[{self.host}]:{self.port}" if ":" in self.host else f"inet:{self.host}:{self.port}"


def text(value: str) -> str:
    if not value.strip() or not value.isprintable():
        raise ValueError("must be one line of text, not empty")
    return value


def ascii_text(value: str) -> str:
    if not text(value).isascii() or len(value) > 200:
        raise ValueError("must be ASCII, and at most 200 characters")
    return value.strip()


def lower(value: str) -> str:
    return text(value).strip().lower()


def path(value: str) -> Path:
    return Path(os.path.expanduser(text(value)))


def number(value: str) -> float:
    if not _NUMBER.fullmatch(value.strip()):
        raise ValueError("must be a number, written like 5.0")
    return float(value)


def between(low: float, high: float) -> Callable[[str], float]:
    def parse(value: str) -> float:
        if not low <= number(value) <= high:
            raise ValueError(f"must be from {low:g} to {high:g}")
        return float(value)

    return parse


def whole(low: int, high: int) -> Callable[[str], int]:
    def parse(value: str) -> int:
        if not re.fullmatch(r"\d[\d_]{0,12}(?<!_)", value.strip()) or not low <= int(value.replace("_", "")) <= high:
            raise ValueError(f"must be a whole number from {low} to {high}")
        return int(value.replace("_", ""))

    return parse


def one_of(*choices: str) -> Callable[[str], str]:
    def parse(value: str) -> str:
        if value.strip().lower() not in choices:
            raise ValueError(f"must be {', '.join(choices[:-1])} or {choices[-1]}")
        return value.strip().lower()

    return parse


def flag(value: str) -> bool:
    if value.lower() not in ("true", "false", "yes", "no", "on", "off"):
        raise ValueError("must be true or false")
    return value.lower() in ("true", "yes", "on")


def workers(value: str) -> int | None:
    try:
        return None if value.lower() == "auto" else whole(1, 256)(value)
    except ValueError as error:
        raise ValueError(f"{error}, or auto") from None


def mode(value: str) -> int:
    if not re.fullmatch(r"(0o?)?[0-7]{3}", value):
        raise ValueError('must be an octal mode, like "0660"')
    return int(value, 8)


def duration(value: str) -> float:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?(s|m|h|d|(?:second|minute|hour|day)s?)|0", lower(value))
    if not found:
        raise ValueError("must be a time with a unit, like 30s, 10m, 12h or 2d")
    return float(found[1]) * _SECONDS[found[2][0]] if found[1] else 0.0


def network(value: str) -> Network:
    try:
        return ipaddress.ip_network(value.strip().replace("[", "").replace("]", ""), strict=False)
    except ValueError:
        raise ValueError("must be an address or a network, like 192.0.2.0/24") from None


def mailbox(value: str) -> str:
    """An address or a domain, in lower case."""
    found = re.fullmatch(rf"(?:\*?@)?((?:{_USER}@)?{_DOMAIN})\.?", lower(value))
    if not found:
        raise ValueError("must be an address or a domain, like ada@example.org or example.org")
    return found[1]


def sender(value: str) -> str:
    """An address, a domain, or `*.` before a domain for all that are under it. The domain is given in ASCII."""
    found = re.fullmatch(rf"(?:(?P<user>{_USER}@)|(?:\*?@)?(?P<under>\*?\.)?)(?P<domain>{_DOMAIN})\.?", lower(value))
    if not found:
        raise ValueError("must be one address or domain, like ada@example.org, example.org or '*.example.org'")
    domain = in_ascii(found["domain"])
    if domain.rpartition(".")[2].isdigit():
        raise ValueError("is no sender's domain; put IP addresses in blocked_networks or trusted_networks")
    if found["under"]:
        return f"*.{domain}"
    if not found["user"] and "." not in domain and domain != "localhost":
        raise ValueError(f"would match no sender; for every domain that ends in .{domain}, write '*.{domain}'")
    return (found["user"] or "") + domain


def category(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,39}", value) or value.lower() in ("spam", "ham"):
        raise ValueError("must be a word of ASCII letters, digits and hyphens, other than spam and ham")
    return value


def listener(value: str) -> Address:
    """HOST:PORT, Sendmail's PORT@HOST, or a bare port on loopback."""
    found = re.fullmatch(r"(?:(?P<host>\S+):)?(?P<port>\d{1,5})(?:@(?P<after>\S+))?", value.strip())
    if not found or not 0 < int(found["port"]) < 65536:
        raise ValueError("must be a port from 1 to 65535, or HOST:PORT")
    return Address((found["host"] or found["after"] or "127.0.0.1").strip("[]"), int(found["port"]))


def name_server(value: str) -> Address:
    """An IP address, with a port after it if that is not 53."""
    for candidate in (value.strip().strip("[]") + ":53", value):
        with suppress(ValueError):
            address = listener(candidate)
            ipaddress.ip_address(address.host)
            return address
    raise ValueError("must be an IP address, like 192.0.2.53, 127.0.0.1:5353 or [::1]:5353")


def socket(value: str) -> Address:
    kind, _, rest = value.strip().partition(":")
    if kind in ("unix", "local") and rest.startswith("/"):
        if len(os.fsencode(rest)) > _UNIX_PATH_BYTES:
            raise ValueError(f"must have a path of at most {_UNIX_PATH_BYTES} bytes")
        return Address(text(rest))
    try:
        if kind in ("inet", "inet6"):
            return listener(f"::1:{rest}" if kind == "inet6" and rest.isdigit() else rest)
    except ValueError:
        pass
    raise ValueError("must be like inet:127.0.0.1:8897 or unix:/run/milter-nb/milter.sock")


def database(value: str) -> str:
    if not value.startswith(("postgresql://", "postgres://")):
        raise ValueError("must start with postgresql://, or be null for SQLite")
    return value


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
