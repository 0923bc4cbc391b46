"""The shipped rule, installed by the shipped script, in Dovecot's own LDA and LMTP server."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from milter_nb.doctor import sieve
from tests.support import dovecot_settings
from tests.support.delivery import ROOT, SCRIPT, Delivery
from tests.support.mta import NOBODY
from tests.support.site import HAM, SPAM, Site

TAGGED = b"X-Spam-Flag: YES\n" + SPAM
PLUGINS = "mail_plugins = mail_crypt quota\n"
PER_PROTOCOL = f"protocol lda {{\n{PLUGINS}}}\nprotocol lmtp {{\n{PLUGINS}}}\n"
OWN_SPECIAL_USE = r'require ["fileinto", "special-use"]; if exists "X-Own" { fileinto :specialuse "\\Junk" "Own"; }'


@pytest.fixture
def server(start, monkeypatch):
    server = start(Delivery(folders=["Rubbish"]))
    monkeypatch.setenv("DOVECOT_FOLDER", str(server.dir))
    return server


def doctor():
    return "\n".join(f"{finding.grade} {finding.text}" for finding in sieve.check())


def encrypts_and_files(server):
    stored = [server.deliver(TAGGED, protocol) for protocol in ("lda", "lmtp")]
    return [(file.read_bytes()[:7], file.parents[1].name) for file in stored] == [(b"CRYPTED", ".Rubbish")] * 2


def with_stand_in(folder, name, commands):
    """An environment in which a program runs these commands first."""
    (folder / name).write_text(f'#!/bin/sh\n{commands}\nexec {shutil.which(name)} "$@"\n')
    (folder / name).chmod(0o755)
    return os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}


@pytest.mark.parametrize(
    ("prefix", "existing", "used"),
    [
        ("", ["Rubbish", "Junk"], "Rubbish"),
        ("", ["Spam"], "Spam"),
        ("INBOX.", ["Spam"], "Spam"),
        ("", [], "Junk"),
        ("INBOX.", [], "Junk"),
    ],
)
def test_spam_goes_to_the_users_real_junk_folder(start, prefix, existing, used):
    server = start(Delivery(prefix, existing))
    server.install()

    messages = (TAGGED, HAM, b"X-Old: y\n" + TAGGED, b"X-Own: y\n" + HAM, b"X-Own: y\n" + TAGGED)
    assert [server.folder_of(raw) for raw in messages] == [used, "INBOX", "Old", "Own", "Own"]
    assert existing or used in (server.mail / "subscriptions").read_text()


@pytest.mark.parametrize("protocol", ["lda", "lmtp"])
def test_a_users_own_rule_can_keep_tagged_mail(server, protocol):
    (server.home / "sieve/own.sieve").write_text(
        'require "fileinto"; if exists "X-Own" { fileinto "INBOX"; } else { keep; }'
    )
    server.install()
    assert [server.folder_of(raw, protocol) for raw in (b"X-Own: y\n" + TAGGED, TAGGED)] == ["INBOX", "Rubbish"]


def test_the_sieve_scripts_in_the_recipes_do_what_they_say(server):
    exception, pop3, forwarding = re.findall(r"(?s)```sieve\n(.*?)```", (ROOT / "docs/recipes.md").read_text())
    sent = catch_sent_mail(server)
    server.install()

    def folders(script, *messages):
        (server.home / "sieve/own.sieve").write_text(script)
        (server.home / "sieve/own.svbin").unlink(missing_ok=True)
        return list(map(server.folder_of, messages))

    assert folders(exception, b"From: shop@customer.example\n" + TAGGED, TAGGED) == ["INBOX", "Rubbish"]
    assert folders(pop3, TAGGED) == ["INBOX"]
    assert (folders(forwarding, TAGGED), sent.exists()) == (["Rubbish"], False)
    folders(forwarding + "keep;", HAM)
    assert sent.exists()


def catch_sent_mail(server):
    (server.dir / "sendmail").write_text(f"#!/bin/sh\n/bin/cat >>{server.home}/sent\n")
    (server.dir / "sendmail").chmod(0o755)
    server.add("local.conf", f"sendmail_path = {server.dir}/sendmail\n")
    return server.home / "sent"


def test_spam_gets_no_vacation_notice(server, trained, start):
    sent = catch_sent_mail(server)
    (server.home / "sieve/own.sieve").write_text('require "vacation"; vacation :addresses "ada@example.org" "Away";')
    server.install()
    site = start(Site(state_dir=str(trained.state), history={"enabled": False}))
    site.serve()

    for name, raw in (("spammer", SPAM), ("friend", HAM)):
        added = "".join(f"{field}: {value}\n" for field, value in site.send(raw).headers.items())
        server.deliver(f"Return-Path: <{name}@example.net>\n{added}".encode() + raw)

    assert ("spammer" in sent.read_text(), "friend" in sent.read_text()) == (False, True)


def test_the_released_rule_is_noticed_and_fails_beside_another_filter(server):
    server.install_as_released()
    assert "note the rule is an old one" in doctor()
    assert [finding.grade for finding in sieve.check(is_beside=True)] == ["FAIL"]


@pytest.mark.parametrize("plugins", [PLUGINS, PER_PROTOCOL], ids=["global", "per protocol"])
@pytest.mark.parametrize("file", ["conf.d/10-mail.conf", "conf.d/99-zz.conf", "local.conf", "dovecot.conf"])
def test_mail_stays_encrypted_wherever_the_plugins_are_set(server, file, plugins):
    server.set_encryption_key()
    server.add(file, plugins)
    imap = ["doveconf", "-c", server.main, "-f", "protocol=imap", "-a"]
    imap_before = subprocess.check_output(imap)

    server.install()

    assert encrypts_and_files(server)
    assert subprocess.check_output(imap) == imap_before
    assert doctor().startswith("ok")


def test_plugins_that_are_turned_on_later_reach_delivery(server):
    server.install()
    server.set_encryption_key()
    server.add("local.conf", PLUGINS)

    assert encrypts_and_files(server)


@pytest.mark.parametrize("plugins", [PLUGINS, PER_PROTOCOL], ids=["global", "per protocol"])
@pytest.mark.parametrize("include", ["conf.d/*.conf", "{dir}/conf.d/*.conf", "nested"])
def test_doctor_notices_what_the_released_script_did_and_a_second_run_repairs_it(server, plugins, include):
    server.main.write_text(server.main.read_text().replace("conf.d/*.conf", include.format(dir=server.dir)))
    server.add("nested", "!include conf.d/*.conf # one level down\n")
    server.set_encryption_key()
    server.add("local.conf", plugins)
    server.install_as_released()
    if plugins == PER_PROTOCOL:
        fault = "lda has Sieve off"
    elif dovecot_settings.is_2_3():
        fault = "lda lacks plugins that it has without our settings: mail_crypt quota"
    else:
        fault = None  # 2.4 adds to the global list wherever that is set

    assert encrypts_and_files(server) == (fault is None)
    assert doctor().startswith(f"FAIL {fault}" if fault else "ok")
    assert server.install().startswith(f"Repaired: {fault}" if fault else "Installed")

    assert encrypts_and_files(server)
    assert doctor().startswith("ok")
    assert not (server.dir / "conf.d/99-milter-nb.conf").exists()


@pytest.mark.parametrize("harmed", [False, True])
def test_users_keep_special_use(server, harmed):
    server.add_topic("local.conf", "special-use")
    (server.home / "sieve/own.sieve").write_text(OWN_SPECIAL_USE)
    if harmed:
        server.install_as_released()
        assert "an extension that they have without our settings: special-use" in doctor()

    server.install()

    for protocol in ("lda", "lmtp"):
        assert [server.folder_of(raw, protocol) for raw in (b"X-Own: y\n" + HAM, TAGGED)] == ["Rubbish"] * 2


def test_rules_for_everyone_keep_their_own_extensions(server):
    server.add_topic("local.conf", "editheader")
    (server.home / "earlier.sieve").write_text('require "editheader"; addheader "X-Seen" "yes";')

    server.install()

    stored = server.deliver(TAGGED)
    assert (stored.parents[1].name, b"X-Seen: yes" in stored.read_bytes()) == (".Rubbish", True)


def test_settings_added_after_our_line_are_noticed_and_a_second_run_moves_it(server):
    server.install()
    server.set_encryption_key()
    server.add("dovecot.conf", PER_PROTOCOL)
    assert "lmtp has Sieve off" in doctor()

    server.install()

    assert encrypts_and_files(server)
    assert server.main.read_text().count("milter-nb.conf") == 1


def test_dovecot_conf_keeps_its_link_owner_mode_and_bytes(server):
    original = server.main.read_bytes() + b"# caf\xe9, and no newline"
    real = server.main.rename(server.dir / "real")
    server.main.symlink_to(real)
    real.write_bytes(original)
    real.chmod(0o640)
    os.chown(real, NOBODY.pw_uid, NOBODY.pw_gid)

    server.install()
    once = real.read_bytes()
    server.install()

    assert (server.main.is_symlink(), real.stat().st_mode & 0o777, real.stat().st_uid) == (True, 0o640, NOBODY.pw_uid)
    assert real.read_bytes() == once
    assert once.startswith(original + b"\n!include_try milter-nb.conf")


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("local.conf", "local 127.0.0.1 {\nprotocol lmtp {\nmail_plugins = quota\n}\n}\n", "mail_plugins"),
        ("local.conf", "no_such_setting = 1\n", "local.conf line 1"),
        ("conf.d/99-milter-nb.conf", PLUGINS, "would lose: mail_plugins = mail_crypt quota"),
    ],
    ids=["overridden", "broken", "edited"],
)
def test_a_refusal_names_its_cause_and_changes_no_file(server, file, text, cause):
    server.install_as_released()
    server.add(file, text)
    before = server.files()

    done = server.attempt()

    assert (done.returncode, done.stdout, cause in done.stderr) == (1, "", True), done.stderr
    assert server.files() == before


def test_a_block_that_competes_with_ours_is_refused_and_the_advice_works(server):
    server.set_encryption_key()
    server.add("conf.d/20-lmtp.conf", "protocol lmtp {\npostmaster_address = ada@example.org\n}\n")
    server.add("local.conf", f"protocol !imap {{\n{PLUGINS}}}\n")

    done = server.attempt()
    assert (done.returncode, "blocks that each name one protocol" in done.stderr) == (1, True)

    (server.dir / "local.conf").write_text(PER_PROTOCOL)
    server.install()
    assert encrypts_and_files(server)


def test_sieve_that_is_disabled_is_not_called_installed(server):
    server.add_topic("local.conf", "no sieve")

    done = server.attempt()

    assert (done.returncode, "sieve_enabled = no" in done.stderr) == (1, True)


@pytest.mark.parametrize("earlier", [lambda server: None, Delivery.install_as_released, Delivery.install])
@pytest.mark.parametrize("trouble", ["exit 1", "kill -INT $PPID", "kill -TERM $PPID", "kill -HUP $PPID"])
def test_trouble_in_the_last_check_puts_every_file_back(server, tmp_path, earlier, trouble):
    earlier(server)
    server.add("dovecot.conf", "# so that our line is not the last\n")
    before = server.files()
    once_written = f"if tail -1 {server.main} | grep -q milter-nb.conf; then {trouble}; fi"

    done = server.attempt(env=with_stand_in(tmp_path, "doveconf", once_written))

    assert (done.returncode, "every file is as it was" in done.stderr) == (1, True)
    assert server.files() == before


def test_an_interruption_while_an_earlier_install_is_examined_stops_the_run(server, tmp_path):
    server.install_as_released()
    before = server.files()
    at_the_real_files = f'if [ "$2" = {server.main} ]; then kill -TERM $PPID; fi'

    done = server.attempt(env=with_stand_in(tmp_path, "doveconf", at_the_real_files))

    assert (done.returncode, "Interrupted by SIGTERM" in done.stderr) == (1, True)
    assert server.files() == before


def test_a_rule_that_does_not_compile_leaves_the_earlier_one(server, tmp_path):
    server.install_as_released()
    before = server.files()

    done = server.attempt(env=with_stand_in(tmp_path, "sievec", "exit 1"))

    assert (done.returncode, "does not compile" in done.stderr) == (1, True)
    assert server.files() == before


def test_doctor_is_silent_without_our_settings_and_only_notes_a_missing_dovecot(server, monkeypatch, tmp_path):
    assert doctor() == ""
    server.install()
    (server.dir / "milter-nb-junk.sieve").unlink()
    assert "milter-nb-junk.sieve is missing" in doctor()
    monkeypatch.setenv("PATH", str(tmp_path))
    assert doctor().startswith("note Dovecot's settings were not checked")


def test_the_wheels_copy_needs_only_the_standard_library(server, tmp_path):
    shared = tmp_path / "share/milter-nb"
    shutil.copytree(ROOT / "milter_nb", tmp_path / "lib/python3.11/site-packages/milter_nb")
    shutil.copytree(ROOT / "config", shared / "config")
    shutil.copytree(SCRIPT.parent, shared / "scripts")

    subprocess.run([sys.executable, "-I", "-S", shared / "scripts/install-sieve", server.dir], check=True)

    assert server.folder_of(TAGGED) == "Rubbish"
