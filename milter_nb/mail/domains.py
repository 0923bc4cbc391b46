"""Whose a domain is."""

from contextlib import suppress
from functools import cache, lru_cache
from itertools import chain
from typing import TYPE_CHECKING
from unicodedata import normalize

if TYPE_CHECKING:
    from publicsuffixlist import PublicSuffixList

#: Each name under these is another customer's, though the public suffix list does not say so.
_MORE_SUFFIXES = (b"onmicrosoft.com",)
# Where anyone can have a mailbox for nothing: the brands that have a domain in many countries, and then the rest.
_FREEMAIL_BRANDS = "aol gmail gmx googlemail hotmail live outlook protonmail tutanota yahoo yandex ymail zohomail"
_FREEMAIL_DOMAINS = """
    126.com 139.com 163.com 189.cn abv.bg alice.it aliyun.com bk.ru bol.com.br centrum.cz daum.net email.com email.cz
    fastmail.com foxmail.com free.fr freemail.hu freenet.de hanmail.net i.ua icloud.com inbox.lv inbox.ru interia.pl
    laposte.net libero.it list.ru mac.com mail.com mail.ee mail.ru mailfence.com me.com msn.com nate.com naver.com o2.pl
    onet.pl op.pl orange.fr pm.me proton.me qq.com rambler.ru rediffmail.com rocketmail.com sapo.pt seznam.cz sina.cn
    sina.com sohu.com t-online.de tiscali.it tuta.com tuta.io tutamail.com ukr.net uol.com.br usa.com virgilio.it web.de
    wp.pl ya.ru yeah.net zoho.com
"""
_MAX_CHARS = 253  # of a domain; encoding a longer one takes quadratic time
_BRANDS, _DOMAINS = frozenset(_FREEMAIL_BRANDS.split()), frozenset(_FREEMAIL_DOMAINS.split())


@lru_cache(maxsize=8192)
def organisation_of(domain: str) -> str:
    """The part that somebody has registered (RFC 7489 section 3.2), in Unicode. A public suffix is its own."""
    domain = in_unicode(domain.lower())
    return (_suffixes().privatesuffix(domain) or domain) if domain else ""


def are_aligned(one: str, other: str) -> bool:
    return bool(one) and organisation_of(one) == organisation_of(other)


def is_freemail(organisation: str) -> bool:
    """Its proof says that somebody has opened an account there, and no more."""
    brand, _, suffix = organisation.partition(".")
    return organisation in _DOMAINS or brand in _BRANDS or suffix == "onmicrosoft.com"


def in_ascii(domain: str) -> str:
    if domain.isascii() or len(domain) > _MAX_CHARS:
        return domain
    labels = normalize("NFKC", domain).split(".")
    return ".".join(label if label.isascii() else f"xn--{label.encode('punycode').decode()}" for label in labels)


def in_unicode(domain: str) -> str:
    """A domain may be written either way (RFC 5890)."""
    if "xn--" in domain and len(domain) <= _MAX_CHARS:
        with suppress(UnicodeError):
            labels = domain.split(".")
            return ".".join(label[4:].encode().decode("punycode") if label[:4] == "xn--" else label for label in labels)
    return domain


@cache
def _suffixes() -> "PublicSuffixList":
    from publicsuffixlist import PSLFILE, PublicSuffixList  # here, as the list takes 15 ms to load

    with open(PSLFILE, "rb") as lines:
        return PublicSuffixList(chain(lines, _MORE_SUFFIXES), accept_encoded_idn=False)
