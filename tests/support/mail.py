"""Messages in many forms."""

import base64
import quopri
from random import Random

from milter_nb.demo import sample

ENCODERS = {"8bit": bytes, "base64": base64.encodebytes, "quoted-printable": quopri.encodestring}


def part(text, kind="text/plain", charset="utf-8", encoding="8bit", label=None):
    label = charset if label is None else label
    head = f"Content-Type: {kind}{f'; charset={label}' * bool(label)}\nContent-Transfer-Encoding: {encoding}\n\n"
    return head.encode() + ENCODERS[encoding](text.encode(charset))


def html(text):
    return part(text, "text/html")


def attachment(name, data, kind="application/octet-stream"):
    head = f'Content-Type: {kind}\nContent-Disposition: attachment; filename="{name}"\n'
    return head.encode() + b"Content-Transfer-Encoding: base64\n\n" + base64.encodebytes(data)


def multipart(*parts, kind="mixed"):
    boundary = b"b%d." % sum(map(len, parts))
    head = b'Content-Type: multipart/%s; boundary="%s"\n\n' % (kind.encode(), boundary)
    return head + b"".join(b"--%s\n%s\n" % (boundary, one) for one in parts) + b"--%s--\n" % boundary


def message(body, subject="Hello", sender="eve@example.net"):
    return f"From: {sender}\nSubject: {subject}\n".encode() + (part(body) if isinstance(body, str) else body)


def text_of(raw):
    return raw.partition(b"\n\n")[2].decode()


def attached(raw, parameters=""):
    return f"Content-Type: message/rfc822{parameters}\n\n".encode() + raw


def with_verdict(raw, score):
    answer = "Yes" if score >= 5 else "No"
    return f"X-Spam-Status: {answer}, score={score:.1f} required=5.0\nX-Milter-NB: model 0\n".encode() + raw


def newsletter(number):
    return message(
        f"Issue {number} of the Allotment Gazette: seed potatoes, compost bins, rhubarb forcing, "
        f"{number + 3} ways with leeks, and the autumn show. Members' prices on trowels and twine.",
        f"Allotment Gazette {number}",
        "editor@gazette.example",
    )


def sent(name, to, more=""):
    return (
        f"From: ada@example.org\nTo: {to}\n{more}Message-ID: <{name}@example.org>\nSubject: Hello\n\nHello\n".encode()
    )


def spam_from(author, more=""):
    text = "".join(text_of(sample.spam(number)) for number in range(3))
    return f"From: {author}\n{more}Subject: Claim your bonus now\n\n{text}".encode()


def bounce(message_id, recipient, sender="MAILER-DAEMON@mx.example", kind="report"):
    returned = attached(f"Message-ID: <{message_id}>\n".encode() + spam_from("ada@example.org"))
    status = part(f"Final-Recipient: rfc822; {recipient}\nAction: failed\n", "message/delivery-status")
    return message(multipart(part("Not delivered"), status, returned, kind=kind), "Claim your bonus", sender)


def hostile(text):
    """By name, makers of extreme messages that each end in `text`."""
    plain = part(text)
    return {
        "50 MB attachment first": lambda: message(multipart(attachment("a.bin", bytes(37 << 20)), plain)),
        "50 MB of blanks first": lambda: message(" \n" * (16 << 20) + text),
        "50 MB style sheet": lambda: message(html("<style>" + "p{color:red}" * (4 << 20) + "</style>" + text)),
        "50 MB of empty tags": lambda: message(html("<b></b>" * (7 << 20) + text)),
        "10,000 headers": lambda: b"".join(b"X-Filler-%d: y\n" % n for n in range(10_000)) + message(plain),
        "5,000 nested parts": lambda: message(
            b"".join(b"Content-Type: multipart/mixed; boundary=%d_\n\n--%d_\n" % (n, n) for n in range(5000)) + plain
        ),
        "5,000 attached messages": lambda: message(b"Content-Type: message/rfc822\n\n" * 5000 + plain),
        "100,000 empty parts": lambda: message(multipart(*[b"\n"] * 100_000, plain)),
        "200,000 nested tags": lambda: message(html("<div><b>" * 100_000 + text)),
        "an unclosed link": lambda: message(html(f'<p><a href="http://{"x" * 100_000}">' + "<p> " * 40_000 + text)),
        "an unclosed style": lambda: message(html(f'<p><b style="{"a:b;" * 25_000}">' + "<p> " * 40_000 + text)),
        "many unclosed tags": lambda: message(
            html("<p>" + "".join(f"<i id={n}>" for n in range(20_000)) + "<p> " * 30_000 + text)
        ),
        "nested tables": lambda: message(html("<table><tr><td>" * 1000 + text)),
        "50,000 styles": lambda: message(
            html("".join(f'<i style="color:#fff;font-size:0.{n}px">a</i>' for n in range(25_000)) + text)
        ),
        "a 1 MB declaration": lambda: message(
            html("<style>p{display:none;color:" + "x" * 2**20 + "}</style>" + "<p></p>" * 20_000 + text)
        ),
        "unclosed tags, in pages just small enough to copy them": lambda: message(
            multipart(
                html(text),
                *[html(f'<p><a class="{"a " * 45_000}"><style>.b{{display:none}}</style>' + "<p>x" * 1900)] * 19,
            )
        ),
        "400,000 To fields": lambda: b"To: a\n" * 400_000 + message(plain),
        "NUL and 8-bit bytes": lambda: b"X-Odd: \xff\0\xfe\nTo: \xe9\0\n" + message(plain + b"\0\xff\0\x80"),
    }


_PIECES = [
    *["<p>", "<b>", "</b>", "</p>", "<table>", "<td>", "<tr>", "</table>", "<svg>", "<select>", "<option>", "<template>", "<li>", "<form>", "<!--", "-->", "<style>"],
    *["</style>", "<script>", "<nobr>", "<div>", "</div>", "<x>", "</x>", "&amp;", "&#x202e;", "&", "<", ">", "{", "}", ";", ".", "="],
    "<body a>", "<html a>", "<i hidden>",
    '<a href="', '">', '<font style="font-size:0">', "<p class=a>", ".a{display:none}", "@media", "/*", "x", " ", "\n",
    "\n\n", "http://", "=?utf-8?q?", "?=", "\n--b\n", "\n--b", "Content-Type: multipart/mixed; boundary=b\n\n",
    "Content-Type: message/rfc822\n", "Content-Type: text/html\n", "Content-Transfer-Encoding: base64\n", "Subject: a\n",
    "-----BEGIN PGP A-----", "\N{ARABIC LIGATURE SALLALLAHOU ALAYHE WASALLAM}", "\u0301", "\u202e", "\u200b", "pа", "\0",
]  # fmt: skip
_STARTS = [
    b"", b"Subject: ", b"\n", b"Content-Type: text/html\n\n", b"Content-Type: text/html\n\n",
    b"Content-Type: text/plain; charset=utf-7\n\n", b"Content-Type: text/calendar\n\n",
    b"Content-Transfer-Encoding: base64\n\n", b"Content-Type: multipart/mixed; boundary=b\n\n--b\n",
]  # fmt: skip


def repetitive(seed, size):
    """A message of about `size` bytes that repeats one short run of markup, and then another."""
    chance = Random(seed)
    first, between, second = ("".join(chance.choices(_PIECES, k=chance.randint(1, 4))).encode() for _ in range(3))
    start, split = chance.choice(_STARTS), int(size * chance.choice([0.001, 0.5, 0.99]))
    return start + between + first * (split // len(first)) + between + second * ((size - split - 300) // len(second))


def received(raw, address, name="", helo=""):
    """With the field that Postfix adds."""
    return (
        f"Received: from {helo or name or 'laptop'} ({name or 'unknown'} [{address}])\n"
        "\tby mx.example.org (Postfix) with ESMTP id 4F1A22A4E1\n"
        "\tfor <ada@example.org>; Mon,  4 Jan 2027 10:00:00 +0000 (UTC)\n"
    ).encode() + raw
