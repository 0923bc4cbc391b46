"""`release`, with a real Postfix that also gives sendmail(1)'s mail to the daemon."""

import email
import fcntl
import json
import os
import re
import signal
import subprocess
import time
from unittest import mock

import pytest

from milter_nb.mail.headers import readable
from milter_nb.release import hold, queue_file
from tests.support.mta import Postfix, Sink
from tests.support.processes import eventually, program
from tests.support.site import SPAM

MARK = b"X-Milter-NB: not scored (released)\n"
FIELDS = b"From: eve@example.test\nTo: ada@example.test\nMessage-ID: <1@example.test>\n"
PLAIN = FIELDS + b"Subject: Hello\n\nText\n"


@pytest.fixture
def postfix(site, start, monkeypatch):
    """Starts one that holds all mail."""

    def started(extra=""):
        mta = start(Postfix())
        milter = {"subject_tag": "[SPAM]", "blocked_networks": ["127.0.0.0/8"], "socket_group": "postfix"}
        site.configure(thresholds={"quarantine": 6}, milter=milter)
        site.serve()
        monkeypatch.setenv("MAIL_CONFIG", str(mta.etc))
        return mta.start(site.settings.milter.socket, extra=extra)

    return started


def held(mta, raw, **envelope):
    mta.submit(raw, **envelope)
    (file,) = eventually(mta.held)
    return file


def delivered(mta, folder=None):
    """Everything that arrives before the queue is empty."""
    folder = folder or mta.inbox
    eventually(lambda: any(folder.iterdir()) and not mta.queued())
    found = []
    for path in folder.iterdir():
        found.append(path.read_bytes())
        path.unlink()
    return found


def relaying_to(sink):
    return f"relay_domains = far.test\nrelay_transport = smtp:[127.0.0.1]:{sink.port}\n"


@pytest.mark.parametrize(
    "extra", ["", "enable_long_queue_ids = yes\nhash_queue_names = hold, deferred\nhash_queue_depth = 2\n"]
)
def test_a_held_message_is_released_as_good_mail_and_learned(site, postfix, extra):
    mta = postfix(extra)
    file = held(mta, SPAM + b".\nThe end\n")
    marked = email.message_from_bytes(mta.run("postcat", "-h", file))
    assert (marked["X-Spam-Flag"], marked["Subject"][:7]) == ("YES", "[SPAM] ")

    assert site.run("release", f"{file.name}!") == f"released {file.name} to ada@example.test\n"

    (raw,) = delivered(mta)
    assert raw.startswith(b"Return-Path: <eve@example.test>\n")
    assert raw.endswith(SPAM.replace(b"\n\n", b"\n" + MARK + b"\n", 1) + b".\nThe end\n")
    assert b"X-Spam" not in raw
    assert site.label(raw) == "ham"
    assert "check the queue id" in site.attempt("release", file.name).err


def test_a_sender_cannot_claim_to_be_released(postfix):
    mta = postfix()

    subprocess.run([program("sendmail"), "-C", mta.etc, "ada@example.test"], input=MARK + PLAIN, check=True)

    (file,) = eventually(mta.held)
    assert MARK not in mta.run("postcat", "-h", file)


def test_every_shape_of_message_is_delivered_as_it_was_sent(site, postfix):
    mta = postfix()
    for raw in [
        FIELDS + b"Subject: folded\n\tover three\n lines\n\nText\n",
        FIELDS + b"Subject: " + b"long " * 1500 + b"end\n\nText\n",
        FIELDS + "Subject: Grüße [SPAM]\nA: b\n\nX-Spam-Flag: YES\nSubject: [SPAM] quoted\n".encode(),
        FIELDS + b"Subject: no body\n",
        FIELDS + b"X-Fills-A-Record: ".ljust(2048, b"x") + b"\nSubject: after it\n\n" + b"y" * 5000 + b"\n",
        b"Received: from a by b; Mon, 4 Jan 2027 10:00:00 +0000\n" * 48 + PLAIN,
        PLAIN + b"a large body\n" * 200_000,
    ]:
        status, _, err = site.attempt("release", held(mta, raw).name)

        assert (status, err) == (0, "")
        (copy,) = delivered(mta)
        assert (copy.count(MARK), copy.replace(MARK, b"").endswith(raw)) == (1, True), raw[:200]
        assert site.label(copy) == "ham"


@pytest.mark.parametrize(
    ("field", "subject"), [(b"", ""), (b"Subject:\n next line\n", "next line"), (b"Subject: caf\xe9\n", "café")]
)
def test_a_subject_that_tagging_rewrote_reads_as_before(site, postfix, field, subject):
    mta = postfix()

    site.run("release", held(mta, FIELDS + field + b"\nText\n").name)

    (raw,) = delivered(mta)
    assert readable(email.message_from_bytes(raw)["Subject"].encode()) == subject
    assert site.label(raw) == "ham"


def test_aliases_and_always_bcc_apply_once(site, postfix):
    aliases = "inline:{ {team@example.test = team@example.test, bob@example.test} }"
    mta = postfix(f"always_bcc = archive@example.test\nvirtual_alias_maps = {aliases}\n")

    site.run("release", held(mta, PLAIN, recipients=["<team@example.test>", "<ada@example.test>"]).name)

    mailboxes = sorted(email.message_from_bytes(raw)["Delivered-To"] for raw in delivered(mta))
    assert mailboxes == [f"{name}@example.test" for name in ("ada", "archive", "bob", "team")]


@pytest.mark.parametrize("sender", ["<>", '<"eve, jr"@example.test>'])
def test_the_next_server_gets_the_envelope_that_was_sent(site, start, postfix, sender):
    sink = start(Sink()).start()
    mta = postfix(relaying_to(sink))
    recipients = [
        '<"ann lee"@far.test> ORCPT=rfc822;ann@old.test NOTIFY=NEVER',
        '<"ada+a,b"@far.test> ORCPT=rfc822;ada@old.test NOTIFY=SUCCESS,FAILURE',
    ]

    site.run("release", held(mta, PLAIN, sender=f"{sender} ENVID=e1 RET=HDRS", recipients=recipients).name)

    (raw,) = delivered(mta, sink.inbox)
    relayed = email.message_from_bytes(raw)
    assert relayed["X-Mail-Args"] == f"{sender} ENVID=e1 RET=HDRS"
    assert sorted(relayed.get_all("X-Rcpt-Args")) == sorted(recipients)
    assert PLAIN.replace(b"\n\n", b"\n" + MARK + b"\n") in raw


def test_mail_that_was_held_for_weeks_survives_a_delay(site, start, postfix):
    sink = start(Sink())
    mta = postfix(relaying_to(sink))
    file = held(mta, PLAIN, recipients=["<ada@far.test>"])
    file.write_bytes(re.sub(rb"create_time=\d+", b"create_time=%d" % (time.time() - 20 * 86400), file.read_bytes()))

    site.run("release", file.name)

    eventually(lambda: "status=deferred" in mta.log and not mta.queued("active"))
    assert [path.name for path in mta.queued()] == [file.name]
    assert json.loads(mta.run("postqueue", "-j"))["recipients"][0]["address"] == "ada@far.test"
    assert "is not held" in site.attempt("release", file.name).err


def test_of_several_releases_at_once_one_delivers(site, postfix):
    mta = postfix()
    file = held(mta, PLAIN)

    releases = [site.spawn(*site.command, "release", file.name) for _ in range(4)]

    assert sorted(release.wait(60) for release in releases) == [0, 1, 1, 1]
    assert len(delivered(mta)) == 1


def test_a_locked_or_damaged_file_stays_held_and_untouched(site, postfix):
    file = held(postfix(), PLAIN)
    whole = file.read_bytes()

    with file.open("rb") as locked:
        fcntl.flock(locked, fcntl.LOCK_SH)
        assert "already being released" in site.attempt("release", file.name).err
    assert file.read_bytes() == whole
    for damaged in (whole[:-30], whole.replace(b"N\x14To: ada@example.test", b"?\x14To: ada@example.test")):
        file.write_bytes(damaged)
        assert (site.attempt("release", file.name).status, file.read_bytes()) == (1, damaged)


def test_an_edit_that_postfix_reads_otherwise_is_not_made(site, postfix):
    file = held(postfix(), PLAIN)
    before = file.read_bytes()

    with mock.patch.object(queue_file, "new_header", return_value=[]):
        result = site.attempt("release", file.name)

    assert (result.status, "stays held" in result.err, file.read_bytes()) == (1, True, before)


@pytest.mark.parametrize("writes_made", [1, 2, 3])
def test_an_interrupted_release_leaves_a_whole_message_and_can_be_repeated(site, postfix, writes_made):
    mta = postfix()
    file = held(mta, PLAIN)
    marked, write = mta.run("postcat", "-bh", file), hold._write

    def interrupted(target, writes):
        if os.fstat(target.fileno()).st_ino != file.stat().st_ino:
            return write(target, writes)
        write(target, writes[:writes_made])
        raise KeyboardInterrupt

    with mock.patch.object(hold, "_write", interrupted):
        assert site.attempt("release", file.name).status == 130
    left = mta.run("postcat", "-bh", file)
    site.run("release", file.name)

    (raw,) = delivered(mta)
    assert raw.endswith(PLAIN.replace(b"\n\n", b"\n" + MARK + b"\n"))
    assert raw.endswith(left) if writes_made == 3 else left == marked


def test_the_write_that_switches_headers_never_crosses_a_sector(site, postfix):
    mta = postfix()

    def header_offset(file):
        return int(file.read_bytes()[2:].split()[1])  # the second number of the size record

    first = held(mta, PLAIN)
    padding = "e" * ((504 - header_offset(first)) % 512)
    first.unlink()
    file = held(mta, PLAIN, sender=f"<eve{padding}@example.test>")
    assert header_offset(file) % 512 > 512 - 17

    *_, switch = queue_file.new_header(file.read_bytes(), mta.run("postcat", "-h", file), 2048)
    site.run("release", file.name)

    assert switch.offset // 512 == (switch.offset + len(switch.data) - 1) // 512
    (raw,) = delivered(mta)
    assert (raw.count(b"Received: "), raw.count(MARK)) == (1, 1)


def test_mail_released_while_postfix_is_stopped_is_delivered_when_it_starts(site, postfix):
    mta = postfix()
    file = held(mta, PLAIN)
    mta.stop()

    status, _, err = site.attempt("release", file.name)
    mta.start(site.settings.milter.socket)

    assert (status, "waits in its queue" in err) == (0, True)
    (raw,) = delivered(mta)
    assert site.label(raw) == "ham"


def test_the_history_shows_what_is_still_held(site, postfix):
    def states(*argv):
        return [json.loads(line)["state"] for line in site.attempt("history", "--json", *argv).out.splitlines()]

    mta = postfix()
    site.configure(milter={"blocked_networks": [], "blocked_senders": ["example.test"]})
    site.daemon.send_signal(signal.SIGHUP)
    eventually(lambda: "reloaded" in site.log)
    for number in range(3):
        mta.submit(PLAIN + b"%d\n" % number)
    eventually(lambda: states() == ["held"] * 3)
    released, deleted, kept = (json.loads(line)["queue_id"] for line in site.run("history", "--json").splitlines())

    site.run("release", released)
    mta.run("postsuper", "-d", deleted)

    assert (states(), states("--held")) == (["released", "gone from the queue", "held"], ["held"])
    site.run("history", "--html", site.dir / "page.html")
    listed = (site.dir / "page.html").read_text().partition("Still held")[2].partition("<h2>")[0]
    assert [each in listed for each in (released, deleted, kept)] == [False, False, True]
