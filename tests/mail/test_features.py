import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from xxhash import xxh3_64_hexdigest

from milter_nb.demo import sample
from milter_nb.mail import features
from milter_nb.mail.extract import Reader
from milter_nb.mail.tokens import tokenize
from milter_nb.model.recipe import VERSION
from tests.support.mail import message

read = Reader().extract


def words(text):
    data = text.encode()
    tokens = tokenize(data)
    return [data[start:end].decode() for start, end in zip(tokens.starts, tokens.ends, strict=True)]


def test_scripts_without_spaces_are_cut_into_characters():
    assert words("a1 café—привет! 時計x ไทย🙂") == [
        "a1",
        "café",
        "—",
        "привет",
        "!",
        "時",
        "計",
        "x",
        "ไ",
        "ท",
        "ย",
        "🙂",
    ]


@given(st.text(st.characters(exclude_categories=["Cs"])))
def test_tokens_cover_everything_but_the_spaces(text):
    assert "".join(words(text)) == text.replace(" ", "").replace("\n", "")


@given(st.lists(st.text("abc", min_size=1, max_size=24), min_size=1))
def test_words_hash_alike_exactly_when_they_are_alike(texts):
    hashes = tokenize(" ".join(texts).encode()).hashes.tolist()
    assert len(set(zip(texts, hashes, strict=True))) == len(set(texts)) == len(set(hashes))


@given(st.lists(st.text(), min_size=1, max_size=features.BATCH), st.sampled_from([features.rich, features.plain]))
def test_a_message_has_the_same_features_in_any_batch(texts, featurize):
    extracts = [read(message(text)) for text in texts]
    together = featurize(extracts)

    for index, extract in enumerate(extracts):
        assert all(map(np.array_equal, together.of(index), featurize([extract])))


def test_the_version_is_raised_whenever_features_change():
    slots = features.rich([read(sample.spam(1)), read(message("時計 привет"))]).slots
    assert (VERSION, xxh3_64_hexdigest(slots.astype("<u4").tobytes())) == (4, "2cff61f1f722b507")
