"""Make words that look alike the same: letter case, and the disguises that Unicode allows a Latin word.

Unicode's own data says which characters look alike (UTS 39). Text in another script is left as it is.
"""

import re
import unicodedata
from functools import lru_cache

from milter_nb.mail.text import beyond_ascii

# The phonetic letters and the other scripts, but no accented Latin letter, punctuation or emoji.
_FOREIGN = re.compile("[\u0250-\u1dff\u2c00-\uffff\U00010000-\U0001efff]")
# Anything between blanks and ASCII punctuation, in pieces no longer than any word, so that the cache stays small.
_WORD = re.compile(r"[^\s!-/:-@\[-`{-~]{1,60}")
_SAMPLE_CHARS = 200  # real text in another script shows a letter of its own long before this
_LATIN_LETTER = re.compile(r"[A-Za-z]")
_SMALL_CAPITAL = re.compile(r"LATIN LETTER SMALL CAPITAL ([A-Z])")


def fold(text: bytes) -> bytes:
    """UTF-8 text without letter case or disguise."""
    if text.isascii():
        return text.lower()
    others = beyond_ascii(text)
    is_foreign = _FOREIGN.search(others)
    if not is_foreign and others == others.casefold():
        return text.lower()
    decoded = text.decode()
    if is_foreign:
        # In Latin text even a whole word of look-alikes is a disguise. In Russian it is a Russian word.
        is_mostly_ascii = len(text) < 1.5 * len(decoded)
        is_latin_text = is_mostly_ascii or None not in map(_latin_twin, _FOREIGN.findall(decoded, 0, _SAMPLE_CHARS))
        decoded = _WORD.sub(lambda word: _undisguised(word[0], is_latin_text), decoded)
    return decoded.casefold().encode()


@lru_cache(maxsize=1 << 14)
def _undisguised(word: str, is_latin_text: bool) -> str:
    if not (foreign := set(_FOREIGN.findall(word))):
        return word
    twins = {ord(char): _latin_twin(char) for char in foreign}
    is_latin_word = is_latin_text or _LATIN_LETTER.search(word) or any(map(_is_latin, foreign))
    return word.translate(twins) if is_latin_word and None not in twins.values() else word


def _is_latin(char: str) -> bool:
    return unicodedata.name(char, "").startswith("LATIN")


@lru_cache(maxsize=1 << 14)
def _latin_twin(char: str) -> str | None:
    """The ASCII letter that it looks like. A mark has an empty twin, and a letter of its own has none."""
    category = unicodedata.category(char)
    if category.startswith("M"):
        return ""
    if not category.startswith("L"):
        return char
    if small_capital := _SMALL_CAPITAL.fullmatch(unicodedata.name(char, "")):
        return small_capital[1]
    if unicodedata.east_asian_width(char) == "W":  # which spares most mail in those scripts the data's loading
        return None
    twins = _look_alikes(char)
    # Unicode pairs some letters with a small capital, or with a letter that itself looks like one.
    further = [other for twin in twins for other in _look_alikes(twin)]
    for twin in twins + further:
        if small_capital := _SMALL_CAPITAL.fullmatch(unicodedata.name(twin, "")):
            return small_capital[1]
        if twin.isascii() and twin.isalpha():
            return "I" if twin == "l" and char.isupper() else twin  # the data does not tell these two apart
    return None


def _look_alikes(char: str) -> list[str]:
    from confusable_homoglyphs.confusables import confusables_data  # here, as loading it takes 25 ms

    return [twin["c"] for twin in confusables_data.get(char, ()) if len(twin["c"]) == 1]
