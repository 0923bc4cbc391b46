"""Labelled mail. A corpus is a folder with an `index` of "spam PATH" and "ham PATH" lines, in arrival order."""

import re
import sys
from random import Random
from typing import NamedTuple

from milter_nb.mail.extract import Reader
from tests.support.mail import multipart, part

_CELL = (
    "font-family:Helvetica,Arial,sans-serif;font-size:{}px;line-height:1.5;color:#{};padding:{}px 24px;text-align:left"
)


class Mail(NamedTuple):
    spam: bool
    raw: bytes


def load(folder):
    """By name: the folder itself if it is a corpus, else those inside it. `today` and `starter` have benchmarks of their own."""
    indexes = [folder / "index"] if (folder / "index").exists() else sorted(folder.glob("*/index"))
    if not indexes:
        sys.exit(f"{folder} holds no corpus; each needs an `index` file")
    return {index.parent.name: _read(index) for index in indexes if index.parent.name not in ("today", "starter")}


def _read(index):
    rows = (line.split(maxsplit=1) for line in index.read_text().splitlines())
    return [Mail(label == "spam", (index.parent / path).read_bytes()) for label, path in rows]


def heaviest(folder):
    """The corpus with the most bytes, which is the one most like raw mail."""
    return max(load(folder).values(), key=lambda mails: sum(len(mail.raw) for mail in mails))


def sides(mails):
    return {"spam": [m.raw for m in mails if m.spam], "ham": [m.raw for m in mails if not m.spam]}


def multiplied(mails, count):
    """As many distinct messages as wanted: each round changes a tenth of the words."""
    for number in range(count):
        turn, (spam, raw) = number // len(mails), mails[number % len(mails)]
        head, _, body = raw.partition(b"\n\n")
        if turn:
            first = bytes([97 + turn % 26, 97 + (turn + 9) % 26])
            body = re.sub(rb" [%s][a-z]{3,}" % first, rb"\g<0>%d" % turn, body[:20_000]) + b"\n%d\n" % turn
        yield Mail(spam, head + b"\n\n" + body)


def modern(mail, seed):
    """Its text laid out as a 2020s newsletter: about 40 KB of styled tables, tracked links and long headers."""
    chance, extract = Random(seed), Reader().extract(mail.raw)
    words = extract.text.decode().replace("<", " ").split() or ["hello"]
    palette = [chance.randbytes(3).hex() for _ in range(3)] + ["333333", "666666"]
    sheet = "".join(f".c{n}{{margin:0;padding:{n}px;color:#{chance.choice(palette)}}}" for n in range(20))
    sheet += (
        "@media (max-width:600px){" + "".join(f".m{n}{{width:100%!important;display:block}}" for n in range(30)) + "}"
    )
    rows = []
    for row in range(40):
        style = _CELL.format(chance.choice((12, 14, 16, 22)), chance.choice(palette), chance.choice((4, 8, 16)))
        link = f"https://click.example.com/ls/{chance.randbytes(60).hex()}"
        button = (
            f'<a href="{link}" style="background-color:#{palette[0]};color:#ffffff;text-decoration:none">More →</a>'
        )
        rows.append(
            '<tr><td align="center" style="font-size:0px;padding:0;word-break:break-word">'
            '<!--[if mso]><table role="presentation" width="600"><tr><td><![endif]-->'
            f'<table role="presentation" border="0" cellpadding="0" cellspacing="0" width="100%" class="m{row % 30}">'
            f'<tr><td class="c{row % 20}" style="{style}"><p style="margin:0">{" ".join(words[12 * row : 12 * row + 12])}'
            f'&nbsp;</p>{button * (row % 4 == 0)}<img src="{link}.png" alt="" width="552" style="display:block;border:0">'
            "</td></tr></table><!--[if mso]></td></tr></table><![endif]--></td></tr>\n"
        )
    page = (
        f'<!doctype html><html><head><style>{sheet}</style></head><body style="background-color:#f4f4f4">'
        f'<div style="display:none;max-height:0;overflow:hidden">Preview{"&zwnj;&nbsp;" * 60}</div>'
        f'<table bgcolor="#ffffff">{"".join(rows)}</table></body></html>'
    )
    names = ("Received", "ARC-Seal", "ARC-Message-Signature", "DKIM-Signature", "X-Tracking", "List-Unsubscribe")
    head = "".join(f"{name}: {chance.randbytes(130).hex(' ', 30)}\n" for name in names * 3).encode()
    head += b"From: %s\nSubject: %s\n" % (extract.sender, extract.subject)
    forms = (
        part(" ".join(words[:480]), encoding="quoted-printable"),
        part(page, "text/html", encoding="quoted-printable"),
    )
    return Mail(mail.spam, head + multipart(*forms, kind="alternative"))
