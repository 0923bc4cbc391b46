"""Mail as people really keep it."""

import bz2
import gzip
import io
import json
import lzma
import os
from unittest import mock

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from milter_nb.demo import sample
from milter_nb.sources import formats
from tests.support.site import HAM, SPAM

COMPRESSORS = {"gzip": gzip.compress, "bzip2": bz2.compress, "xz": lzma.compress, "zstd": zstandard.compress}
NOT_MAIL = {
    "Junk.msf": b'// <!-- <mdb:mork:z v="1.4"/> -->\n< <(a=c)> // (f=iso-8859-1)\n',
    "dovecot-uidlist": b"3 V1700000000 N3 G0123\n1 :1700000000.M1.host\n",
    "dovecot.index.log": b"\x01\x03\x28\0\x10\x20\0\0",
    "invoice.pdf": b"%PDF-1.7\nSubject: none\n",
}


def mbox(*messages):
    return b"".join(b"From - Mon Jan  4 10:00:00 2027\n" + raw + b"\n" for raw in messages)


def emlx(raw, flags=0):
    return b"%-10d\n%s<?xml version='1.0'?><plist><key>flags</key>\n<integer>%d</integer></plist>" % (
        len(raw),
        raw,
        flags,
    )


def dbox(*messages):
    return b"2 M1e C65000000\n" + b"".join(b"\1\2N          %016X\n%s\n\1\3\nG00\n\n" % (len(m), m) for m in messages)


def saved(root, files):
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
    return root


def scores(site, *paths):
    return [json.loads(line)["score"] for line in site.run("classify", "--json", *paths).splitlines()]


@pytest.mark.parametrize("compress", COMPRESSORS.values(), ids=COMPRESSORS)
def test_compressed_mail_is_read(trained, tmp_path, compress):
    files = {"box": compress(mbox(SPAM)) + compress(mbox(HAM)), "md/cur/1:2,SZ": compress(SPAM)}
    saved(tmp_path, files | {"db/dbox-Mails/u.1": dbox(compress(HAM)), "cut": compress(mbox(SPAM))[:-20] + bytes(40)})

    assert scores(trained, tmp_path / "box", tmp_path / "md", tmp_path / "db") == trained.scores([SPAM, HAM] * 2)
    assert "damaged" in trained.attempt("classify", tmp_path / "cut").err


def test_apples_and_dovecots_forms_are_the_same_lessons_as_plain_files(site, tmp_path):
    apple = {"Junk.mbox/AB/Data/1/Messages/1.emlx": emlx(SPAM), "Junk.mbox/AB/Data/Messages/2.emlx": emlx(HAM, flags=3)}
    saved(
        tmp_path, apple | {"dbox-Mails/u.1": dbox(HAM), "dbox-Mails/dovecot.index.log": NOT_MAIL["dovecot.index.log"]}
    )

    assert site.run("learn", "--spam", tmp_path / "Junk.mbox", "--ham", tmp_path).startswith("learned 2,")
    assert (site.label(SPAM), site.label(HAM)) == ("spam", "ham")


def test_deleted_mail_that_is_still_in_its_file_is_not_learned(site, tmp_path):
    marks = [b"X-Mozilla-Status: 0009\n", b"X-Mozilla-Status2: 00200000\n", b"X-Status: AD\n"]
    kept = b"X-Mozilla-Status: 0001\nX-Mozilla-Status: 0008\n" + HAM
    box = mbox(*(mark + sample.spam(n) for n, mark in enumerate(marks)), kept)
    saved(tmp_path, {"Inbox": box.replace(b"\n", b"\r\n"), "md/cur/1:2,ST": SPAM, "md/cur/2:2,S": sample.ham(1)})

    summary = site.run("learn", "--ham", tmp_path / "Inbox", tmp_path / "md")

    assert summary == "learned 2, relabelled 0, already known 0, skipped 4 (4 deleted)\n"
    assert len(scores(site, tmp_path / "md/cur/1:2,ST")) == 1


def test_what_is_not_mail_gets_no_verdict(trained, tmp_path):
    saved(tmp_path, NOT_MAIL | {"notes.txt": b"Note: buy milk\n", "mail": SPAM})
    os.mkfifo(tmp_path / "pipe")

    assert scores(trained, tmp_path) == trained.scores([SPAM])
    for name in NOT_MAIL:
        status, out, err = trained.attempt("classify", tmp_path / name, tmp_path / "mail")
        assert (status, out.count("\n"), f"{name}: not mail" in err) == (1, 1, True)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (dbox(SPAM, HAM), "mdbox"),
        (b"Dovecot-LZ4\r\x2a", "LZ4"),
        (b"!BDN\0", "PST"),
        (SPAM.decode().encode("utf-16"), "UTF-16"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mail_that_cannot_be_read_is_a_failure_with_its_cause(site, tmp_path, data, cause):
    status, out, err = site.attempt("learn", "--spam", saved(tmp_path, {"odd": data, "plain": SPAM}))
    assert (status, out.startswith("learned 1,"), cause in err) == (1, True, True)


def test_an_mbox_on_standard_input_is_several_messages(trained):
    done = trained.execute("classify", "--json", "-", input=mbox(SPAM, HAM).decode())
    assert [json.loads(line)["verdict"] for line in done.stdout.splitlines()] == ["spam", "ham"]


@given(st.lists(st.integers(0, 40_000), min_size=1, max_size=5), st.integers(100, 5000))
def test_an_mbox_splits_the_same_wherever_its_chunks_end(sizes, chunk):
    messages = [b"Subject: %d\n\n%s\n" % (size, b"x" * size) for size in sizes]
    with mock.patch.object(formats, "_CHUNK_BYTES", chunk):
        found = list(
            formats.messages(io.BufferedReader(io.BytesIO(mbox(*messages))), may_be_mbox=True, may_be_bare_text=False)
        )

    assert [each.raw.partition(b"\n")[2].rstrip() for each in found] == [raw.rstrip() for raw in messages]
