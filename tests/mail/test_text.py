"""The short cuts for text that is mostly ASCII give what the long way would."""

import unicodedata

import regex
from hypothesis import given
from hypothesis import strategies as st

from milter_nb.mail.folding import fold
from milter_nb.mail.text import visible

INVISIBLE = "".join(map(chr, [0xAD, 0x34F, 0xFEFF, *range(0x200B, 0x2010), *range(0x2060, 0x2065)]))


@given(st.text("aB \n\xa0é€ﬁ" + INVISIBLE, max_size=60))
def test_invisible_characters_go_however_many_kinds_there_are(text):
    expected = regex.sub(r"\p{Default_Ignorable_Code_Point}", "", unicodedata.normalize("NFKC", text))
    assert visible(text, 1000).decode() == " ".join(expected.split())


@given(st.text(st.characters(max_codepoint=0x24F) | st.sampled_from("€“…ⅫẞⒶ")))
def test_latin_text_is_only_case_folded(text):
    assert fold(text.encode()).decode() == text.casefold()
