"""Mail as people really keep it."""

import bz2
import gzip
import io
import json
import lzma
import os
import re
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


NO_WHOLE_MAIL = {
    "empty": (b"", "empty"),
    "blank": (b" \r\n\t\n", "empty"),
    "long and blank": (b"\n" * 200_000, "empty"),
    "a byte order mark": (b"\xef\xbb\xbf\n", "empty"),
    "a separator": (mbox(b""), "empty"),
    "empty sdbox": (dbox(b""), "empty"),
    "cut emlx": (emlx(SPAM)[:100], "cut off"),
    "cut sdbox": (dbox(SPAM)[:100], "cut off"),
    **{f"empty {name}": (compress(b""), "empty") for name, compress in COMPRESSORS.items()},
    **{f"blank {name}": (compress(b"\n\n"), "empty") for name, compress in COMPRESSORS.items()},
    **{f"cut {name}": (compress(mbox(SPAM, HAM))[:-30], "cut off") for name, compress in COMPRESSORS.items()},
}


def messages_in(data):
    return list(formats.messages(io.BufferedReader(io.BytesIO(data)), may_be_mbox=True, may_be_bare_text=False))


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


@pytest.mark.parametrize("compress", COMPRESSORS.values(), ids=COMPRESSORS)
def test_a_compressed_file_is_an_error_wherever_it_is_cut_off(compress):
    first = compress(mbox(SPAM))
    whole = first + compress(mbox(HAM))

    for length in {*range(6, len(whole))} - {len(first)}:
        with pytest.raises(formats.UnreadableMailError, match="damaged"):
            messages_in(whole[:length])


@pytest.mark.parametrize("compress", COMPRESSORS.values(), ids=COMPRESSORS)
def test_every_frame_is_read_or_its_damage_is_reported(compress):
    large = SPAM + b"filler\n" * 400_000
    first, second = compress(mbox(large)), compress(mbox(HAM))

    for between in (b"", compress(b""), bytes(4), bytes(4096)):
        assert messages_in(first + between + second + between) == messages_in(mbox(large, HAM))
    with pytest.raises(formats.UnreadableMailError, match="damaged"):
        messages_in(first + b"??" + second[2:])


def test_zstds_skippable_frames_are_skipped():
    skippable = b"\x50\x2a\x4d\x18\4\0\0\0size"
    frames = [skippable + zstandard.compress(mbox(raw)) for raw in (SPAM, HAM)]

    assert messages_in(b"".join(frames)) == messages_in(mbox(SPAM, HAM))


@pytest.mark.parametrize(("data", "cause"), NO_WHOLE_MAIL.values(), ids=NO_WHOLE_MAIL)
def test_a_named_file_that_is_empty_or_cut_off_is_a_failure(trained, site, tmp_path, data, cause):
    saved(tmp_path, {"bad": data, "good": HAM})
    bad, good = tmp_path / "bad", tmp_path / "good"

    classified, explained = trained.attempt("classify", bad, good), trained.attempt("explain", bad)
    learned = site.attempt("learn", "--ham", bad, good)
    evaluated = site.attempt("evaluate", "--spam", bad, "--ham", good)

    for result in (classified, explained, learned, evaluated):
        assert result.status == 1
        assert re.search(f"{bad}: .*{cause}", result.err)
    assert [line.split()[-1] for line in classified.out.splitlines()] == [str(good)]
    assert explained.out == ""
    assert site.lessons == {"spam": 0, "ham": 1}


@pytest.mark.parametrize("text", ["", " \n"])
def test_empty_standard_input_is_a_failure(trained, text):
    done = trained.execute("classify", "-", input=text)
    assert (done.returncode, done.stdout, "-: empty" in done.stderr) == (1, "", True)


def test_in_a_folder_an_empty_file_is_skipped_and_a_cut_off_one_is_a_failure(trained, tmp_path):
    saved(tmp_path, {"blank": b"\n\n", "empty": b"", "empty.gz": gzip.compress(b""), "mail": SPAM})
    status, out, err = trained.attempt("classify", tmp_path)
    assert (status, out.count("\n"), err.count(": empty\n")) == (0, 1, 3)

    saved(tmp_path, {"cut": zstandard.compress(HAM)[:-1]})
    status, out, err = trained.attempt("classify", tmp_path)
    assert (status, out.count("\n"), "cut off" in err) == (1, 1, True)


@pytest.mark.parametrize("data", [b"x", b"\nonly a body", b"Subject: only a header", b"From 10:00 to 11:00 we meet\n"])
def test_any_other_named_text_is_one_message(trained, tmp_path, data):
    assert len(scores(trained, saved(tmp_path, {"text": data}) / "text")) == 1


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
        found = messages_in(mbox(*messages))

    assert [each.raw.partition(b"\n")[2].rstrip() for each in found] == [raw.rstrip() for raw in messages]
