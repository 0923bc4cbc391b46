import email
import shlex
import smtplib
import subprocess

import dkim
import milter
import pytest

from milter_nb.demo import sample
from milter_nb.mail.extract import GTUBE
from tests.support.dns import NameServer, key_record, signed
from tests.support.mail import message, sent, spam_from
from tests.support.mta import CONFIG, Postfix, Sendmail
from tests.support.processes import eventually, free_port, program
from tests.support.site import HAM, SPAM

FORGED = b"X-Spam-Flag: YES\nX-Spam-Status: No, score=-99\nx-spam-flag: YES\nX-SPAM-FLAG: NO\nX-Milter-NB: forged\n"


def connect(site, start, kind):
    """The daemon, behind a new MTA."""
    mta = start(Sendmail() if kind.startswith("sendmail") else Postfix())
    if kind == "postfix in a chroot":
        site.configure(milter={"socket": f"unix:{mta.queue}/milter-nb/sock", "socket_group": "postfix"})
        site.serve()
        return mta.start("unix:milter-nb/sock", chroot=True)
    if kind.endswith("tcp"):
        site.configure(milter={"socket": f"inet:127.0.0.1:{free_port()}"})
    site.serve()
    return mta.start(site.settings.milter.socket)


@pytest.mark.parametrize("kind", ["postfix on tcp", "postfix in a chroot", "sendmail on tcp", "sendmail on unix"])
def test_from_sorted_folders_to_filtered_mail(site, start, dovecot, kind):
    ada = dovecot.user()
    ada.put("Rubbish", *map(sample.spam, range(50)))
    ada.put("INBOX", *map(sample.ham, range(50)))
    site.configure(imap={"accounts": [ada.account]}, thresholds={"reject": 500}, milter={"reject_text": "100% spam"})
    site.run("train")
    mta = connect(site, start, kind)

    mta.submit(FORGED + SPAM)
    raw = mta.collect()
    spam, ham = email.message_from_bytes(raw), mta.deliver(FORGED + HAM)

    (status,) = spam.get_all("X-Spam-Status")
    assert status == f"Yes, score={site.scores([raw])[0]:.1f} required=5.0"
    assert (spam.get_all("X-Spam-Flag"), ham.get_all("X-Spam-Flag")) == (["YES"], None)
    assert ham["X-Spam-Status"].startswith("No, ")
    assert ham.get_all("X-Milter-NB") == [f"model {site.json('status')['model']['id']}"]
    assert ham.get_payload().strip() == email.message_from_bytes(HAM).get_payload().strip()
    with pytest.raises(smtplib.SMTPDataError) as refusal:
        mta.submit(message(GTUBE.decode()))
    assert refusal.value.args == (550, b"5.7.1 100% spam")
    assert "NOQUEUE" not in site.log

    site.stop()
    assert "X-Spam-Status" not in mta.deliver(SPAM)


@pytest.mark.parametrize("kind", ["postfix on tcp", "sendmail on tcp"])
def test_quarantine_and_the_subject_tag(site, start, kind):
    site.configure(thresholds={"quarantine": 500}, milter={"subject_tag": "[SPAM]"})
    mta = connect(site.train_on_sample(), start, kind)

    assert mta.deliver(SPAM)["Subject"] == "[SPAM] " + email.message_from_bytes(SPAM)["Subject"]
    mta.submit(message(GTUBE.decode()))
    assert len(eventually(mta.held)) == 1


def test_postfix_never_refuses_its_own_users(site, start):
    site.configure(thresholds={"reject": 6})
    mta = connect(site.train_on_sample(), start, "postfix on tcp")

    assert "X-Milter-NB" not in mta.deliver(SPAM, "ADDR=192.0.2.1 LOGIN=ada")
    subprocess.run([program("sendmail"), "-C", mta.etc, "ada@example.test"], input=SPAM, check=True)
    assert b"X-Spam-Flag: YES" in mta.collect()


@pytest.mark.parametrize("kind", ["postfix on tcp", "sendmail on tcp"])
def test_a_dkim_signature_survives_tagging(site, start, kind):
    mta = connect(site.train_on_sample(), start, kind)

    mta.submit(signed(SPAM, "example.com"))

    raw = mta.collect()
    assert b"X-Spam-Flag: YES" in raw
    assert dkim.verify(raw, dnsfunc=lambda *_, **__: key_record().encode())


@pytest.mark.parametrize("kind", ["postfix on tcp", "sendmail on tcp"])
def test_awaited_mail_is_proven_and_spared(site, start, kind):
    site.configure(dns={"servers": [start(NameServer()).address]}, thresholds={"reject": 8})
    site.train_on_sample().run("learn", "--sent", site.folder([sent("quote", "jo@client.example")]))
    mta = connect(site, start, kind)
    raw = spam_from("Jo <jo@client.example>", "To: ada@example.test,\n\tbob@example.test\n")

    def rule(raw):
        delivered = mta.deliver(raw)
        return delivered["X-Spam-Flag"], delivered["X-Milter-NB"].partition("; ")[2]

    for form in (b"simple", b"relaxed"):
        assert rule(signed(raw, "client.example", canonicalize=(form, form))) == (None, "correspondent")
    odd = b"X-A:\nX-B:\ttab\nX-C:\n next line\nX-D:tight\n" + raw
    fields = [b"from", b"x-a", b"x-b", b"x-c", b"x-d"]
    exactly = signed(odd, "client.example", canonicalize=(b"simple", b"simple"), include_headers=fields)
    assert rule(exactly) == (None, "correspondent")
    assert rule(signed(raw, "evil.example")) == ("YES", "unproven correspondent")
    assert rule(b"In-Reply-To: <quote@example.org>\n" + raw) == (None, "reply to our mail")


def test_the_documented_step_releases_a_message_from_sendmail(site, start):
    site.configure(thresholds={"quarantine": 6})
    mta = connect(site.train_on_sample(), start, "sendmail on tcp")
    mta.submit(SPAM)
    (file,) = eventually(mta.held)
    assert "`sendmail -qQ -qIQUEUE_ID`" in (CONFIG.parent / "docs/operations.md").read_text()

    def delivered():
        subprocess.run([*mta.command, "-qQ", f"-qI{file.name[2:]}"], env=mta.environment, check=True)
        return not mta.held()

    eventually(delivered)
    assert b"X-Spam-Flag: YES" in mta.collect()


def test_the_history_asks_sendmail_what_is_still_held(site, start, monkeypatch):
    site.configure(thresholds={"quarantine": 6})
    mta = connect(site.train_on_sample(), start, "sendmail on tcp")
    mta.submit(SPAM)
    mta.submit(SPAM)
    eventually(lambda: len(mta.held()) == len(site.attempt("history", "--json").out.splitlines()) == 2)
    deleted, kept = mta.held()
    deleted.unlink()
    programs = site.folder([])
    for name, script in {"postqueue": "exit 1", "mailq": f'exec {shlex.join(map(str, mta.command))} -bp "$@"'}.items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)
    monkeypatch.setenv("LD_LIBRARY_PATH", mta.environment["LD_LIBRARY_PATH"])
    monkeypatch.setenv("PATH", str(programs), prepend=":")

    held = site.json("history", "--held")

    assert (held["queue_id"], held["state"]) == (kept.name[2:], "held")


@pytest.mark.parametrize(("kind", "is_data_answered"), [("postfix on tcp", True), ("sendmail on tcp", False)])
def test_each_mta_gets_its_own_cure_for_stalls_on_tcp(site, start, kind, is_data_answered):
    """The answer to DATA cures Postfix's. It gives way to quick acknowledgements once Sendmail has connected."""
    site.configure(milter={"workers": 1})
    connect(site.train_on_sample(), start, kind).deliver(HAM)

    with site.client() as client:
        assert (not client._options & milter.P_NODATA) == is_data_answered
