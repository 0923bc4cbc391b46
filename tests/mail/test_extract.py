import base64
import re
from email.header import Header

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter_nb.mail import features, headers
from milter_nb.mail.content import ENDING_BYTES, TEXT_BYTES
from milter_nb.mail.extract import GTUBE, Extract, Reader
from milter_nb.mail.folding import fold
from tests.support.mail import ENCODERS, attachment, hostile, html, message, multipart, part

read = Reader().extract
TEXT = "Cheap watches, shipped overnight to your door"
FOREIGN = {
    "Дешёвые часы с доставкой на дом, только сегодня и только для вас": ["koi8-r", "windows-1251", "utf-16"],
    "本日限り、高級時計を格安でお届けします。今すぐご注文ください。": ["iso-2022-jp", "shift_jis", "euc-jp", "utf-7"],
    "今天特价,名牌手表免费送货上门,请立即订购,我们为您提供最好的服务。": ["gbk"],
    "오늘만 명품 시계를 저렴하게 배송해 드립니다 지금 주문하세요": ["euc-kr"],
    "Montres bon marché, livrées à votre porte dès cet été": ["iso-8859-1"],
}


def identity(raw):
    return Reader.identity(raw, headers.split(raw), read(raw).subject)


@pytest.mark.parametrize("encoding", ENCODERS)
@pytest.mark.parametrize(("text", "charset"), [(t, c) for t, charsets in FOREIGN.items() for c in charsets])
def test_charset_and_transfer_encoding_change_nothing(text, charset, encoding):
    if charset == "utf-16":
        encoding = "base64"
    assert read(message(part(text, charset=charset, encoding=encoding))) == read(message(text))


@pytest.mark.parametrize("label", ["", "us-ascii", "unknown-8bit", "x-nonsense", "base64"])
@pytest.mark.parametrize(
    ("text", "charset"), [(t, c) for t, charsets in FOREIGN.items() for c in (charsets[0], "utf-8")]
)
def test_a_useless_or_missing_label_changes_nothing(text, charset, label):
    assert read(message(part(text, charset=charset, label=label))).text == text.encode()


def test_one_bad_byte_does_not_garble_a_part():
    text = next(iter(FOREIGN))
    assert read(message(part(text) + b"\xff")).text == text.encode()


@pytest.mark.parametrize("charset", ["utf-8", "koi8-r"])
def test_encoded_and_raw_subjects_read_alike(charset):
    subject = next(iter(FOREIGN))
    encoded = message(TEXT, Header(subject, charset).encode())
    assert read(encoded).subject == read(b"Subject: " + subject.encode(charset) + b"\n\n").subject == subject.encode()


@pytest.mark.parametrize(
    "body",
    [
        multipart(multipart(multipart(part(TEXT)), kind="alternative"), kind="related"),
        multipart(b"Content-Type: message/rfc822\n\n" + message(TEXT)),
        b"Content-Type: message/rfc822\nContent-Transfer-Encoding: base64\n\n" + base64.encodebytes(message(TEXT)),
        multipart(b"\n" + message(TEXT), kind="digest"),
        multipart(part(TEXT)).rpartition(b"--b")[0],
        re.sub(rb"; boundary=.*", b"", multipart(part(TEXT, encoding="base64"))),
        b"Content-Type: multipart/mixed; boundary=absent\n\n" + TEXT.encode(),
        b'Content-Type: multipart/mixed; boundary*0="a"; boundary*1*=%3Ab\n\n--a:b\nA: b\n--a:b\n' + part(TEXT),
        multipart(b"Content-Transfer-Encoding: base64\n\n!!!", b" stray: line\n", part(TEXT)),
        b"Content-Transfer-Encoding: BASE64 (really)\n\n" + base64.b64encode(TEXT.encode()).replace(b"I", b"I!*"),
        b"Content-Transfer-Encoding: base64\n\n" + b"".join(base64.encodebytes(bytes([c])) for c in TEXT.encode()),
        multipart(part(TEXT), html(" "), kind="alternative"),
    ],
)
def test_structure_sound_or_broken_hides_nothing(body):
    assert read(message(body)).text == TEXT.encode()
    assert read(message(body).replace(b"\n", b"\r\n")) == read(message(body))


@pytest.mark.parametrize(
    "shown", [f"<p>{TEXT}</p>", '<a href="http://x.example/"><img src="cid:1"></a>', '<img src="cid:1">']
)
def test_an_innocent_plain_alternative_is_not_read(shown):
    body = multipart(part("Minutes of the meeting. " * 500), html(shown), kind="alternative")
    assert read(message(body)) == read(message(html(shown)))


@pytest.mark.parametrize(
    "disguise",
    [
        "ＣＨＥＡＰ watches",
        "𝐜𝐡𝐞𝐚𝐩 𝘸𝘢𝘵𝘤𝘩𝘦𝘴",
        "ch\u200be\u00adap\u00a0wat\ufeffch\0es",
        "ᴄʜᴇᴀᴘ ᴡᴀᴛᴄʜᴇꜱ",
        "сhеар wаtсhеѕ",
        "СНЕАР WАТСНЕЅ",
        "che\u05b0ap wa\u064etches",
        "\u202esehctaw paehc\u202c",
    ],
)
def test_unicode_tricks_give_the_same_features(disguise):
    plain, disguised = (features.rich([read(message(text))]).slots for text in ("cheap watches", disguise))
    assert plain.tolist() == disguised.tolist()


def test_attachment_names_and_types_are_evidence_and_their_bytes_are_not():
    def having(name, data, kind="application/pdf"):
        return read(message(multipart(part(TEXT), attachment(name, data, kind))))

    assert having("a.pdf", b"one thing") == having("a.pdf", b"quite another " * 1000)
    assert having("=?utf-8?q?fa=C3=A7ade.exe?=", b"").parts == "application/pdf façade.exe".encode()
    assert having("notes.txt", b"innocent words", "text/plain").text == TEXT.encode()


def test_pages_that_are_not_displayed_are_read_only_when_nothing_else_is():
    page = attachment("a.html", b"<p>Minutes of the meeting", "text/html")

    assert b"Minutes" not in read(message(multipart(page, part(TEXT * 3)))).text
    assert read(message(multipart(page))).text == b"Minutes of the meeting"


@pytest.mark.parametrize(
    "body",
    [
        multipart(part(" "), attachment("Invoice.HTML", f"<p>{TEXT}".encode())),
        multipart(attachment("a.svg", f"<svg><script>x</script><text>{TEXT}</text></svg>".encode(), "image/svg+xml")),
        multipart(attachment("note.txt", TEXT.encode(), "text/plain")),
        part(TEXT, "text/markdown"),
        multipart(
            part(f"BEGIN:VEVENT\nUID:1\nDESCRIPTION;LANGUAGE=en:{TEXT[:9]}\n {TEXT[9:]}\n", "text/calendar"),
            html(""),
            kind="alternative",
        ),
    ],
)
def test_a_pitch_is_read_wherever_it_is_put(body):
    assert read(message(body)).text == TEXT.encode()


@pytest.mark.parametrize(
    "text", ["Она сама ест рис с сором, а Вера рада.", "שָׁלוֹם עוֹלָם", "Καλημέρα κόσμε", "naïve café"]
)
def test_real_text_in_other_scripts_is_left_alone(text):
    assert fold(text.encode()).decode() == text.casefold()


def test_pgp_armour_is_not_words_but_prose_dressed_as_armour_is():
    lines = base64.encodebytes(bytes(range(250))).decode()
    armour = f"-----BEGIN PGP MESSAGE-----\nVersion: 2\n\n{lines}=AbCd\n-----END PGP MESSAGE-----\n"

    assert read(message(armour + TEXT)).text == TEXT.encode()
    assert TEXT.encode() in read(message(armour.replace(lines, TEXT + "\n"))).text


def test_delivery_and_other_filters_leave_no_trace():
    raw = message(TEXT)
    traces = (
        "From eve@example.net Mon Jan  4 10:00:00 2027\nReturn-Path: <eve@example.net>\nDelivered-To: ada@example.org\n"
        "X-Original-To: ada@example.org\nReceived: from a\n\tby b; Mon, 4 Jan 2027 10:00:00 +0000\nStatus: RO\nX-UID: 7\n"
        "X-Keywords: $Junk\nX-Spam-Flag: YES\nX-Rspamd-Score: 9\nAuthentication-Results: mx; spf=fail\n"
    )
    delivered = traces.encode() + raw.replace(b"Subject: ", b"Subject: ***SPAM*** ") + b"\n\n"

    assert read(delivered)[:6] == read(raw)[:6]
    assert identity(delivered) == identity(raw.replace(b"\n", b"\r\n")) == identity(raw)


def test_the_sites_own_subject_tag_is_not_evidence_in_a_reply():
    assert Reader("{Dubious}").extract(message(TEXT, "Re: {Dubious} Lunch")).subject == b"Re: Lunch"


def test_a_reused_message_id_is_not_the_same_message():
    assert identity(b"Message-ID: <1@a>\n" + message("one")) != identity(b"Message-ID: <1@a>\n" + message("two"))


@pytest.mark.parametrize("encoding", ENCODERS)
def test_gtube_is_found_in_any_encoding(encoding):
    assert read(message(part(GTUBE.decode(), encoding=encoding))).is_gtube
    assert not read(message(multipart(attachment("gtube\ntest", b"", "gtube")))).is_gtube


@pytest.mark.parametrize("name", hostile(""))
def test_an_extreme_message_is_read_to_its_end(name):
    assert TEXT.encode() in read(hostile(TEXT)[name]()).text


@given(st.text(), st.sampled_from(list(ENCODERS)))
def test_any_text_reads_alike_in_any_encoding_and_line_end(text, encoding):
    text = text.replace("\r", "").replace("\x1b", "")
    other = message(part(text, encoding=encoding)).replace(b"\n", b"\r\n")
    assert read(other).text == read(message(text)).text


PIECES = st.sampled_from(
    [
        *(b"\n", b"\n\n", b"\r\n", b"\n--b\n", b"\n--b--\n", b"\0", b"\xff", b"\xe2\x80", b"\x1b$B", b"=", b"=?"),
        *(b"Content-Type: ", b"multipart/alternative; boundary=b", b"text/html", b"message/rfc822", b"; charset="),
        *(b"utf-16", b"utf-7", b"+2AA-", b"Content-Transfer-Encoding: base64", b"Subject: ", b"From: ", b"=?utf-8?b?"),
        *(
            b"?=",
            b"<style>",
            b"</style>",
            b"a.b{color:#fff}",
            b"<p style='font:0/0 a'>",
            b"<a href=",
            b"&#xd800;",
            b">",
        ),
    ]
)


@given(st.lists(PIECES | st.binary(max_size=6), max_size=60).map(b"".join))
def test_any_bytes_give_a_bounded_extract_that_survives_storage(raw):
    extract = read(raw)

    assert len(extract.text) <= TEXT_BYTES + ENDING_BYTES + 1
    assert Extract.unpack(extract.pack()) == extract
    assert features.rich([extract]).sizes.all()
