import configparser
import json
import os
import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

from milter_nb.demo import sample
from tests.support.mail import html, message, multipart
from tests.support.processes import Scratch, eventually, free_port, need_root, program
from tests.support.site import SPAM

ROOT = Path(__file__).parents[2]
UNITS = sorted((ROOT / "systemd").glob("*.service"))


def run(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_demo_shows_verdicts_and_ends():
    shown = run(sys.executable, "-m", "milter_nb.demo", timeout=120)
    assert all(text in shown for text in ("X-Spam-Status: No", "X-Spam-Flag: YES", "550 5.7.1"))


@pytest.mark.parametrize("unit", UNITS, ids=lambda path: path.name)
def test_the_units_are_valid_and_hardened(unit):
    analyze = program("systemd-analyze")
    run(analyze, "verify", "--recursive-errors=no", unit, ROOT / "systemd/milter-nb-train.timer")
    assert "OK" in run(analyze, "security", "--offline=true", "--threshold=20", unit)


@pytest.fixture(scope="module")
def installed():
    """The command, from a wheel, on the system's Python, where other users can run it."""
    python = program("python3", "/usr/bin")
    with Scratch() as scratch:
        run(python, "-m", "venv", scratch.dir, umask=0o022)
        run(scratch.dir / "bin/pip", "install", "-q", "--no-deps", "-r", ROOT / "requirements.lock", umask=0o022)
        run(scratch.dir / "bin/pip", "install", "-q", "--no-deps", ROOT, umask=0o022)
        yield scratch.dir / "bin/milter-nb"


def test_the_lock_file_meets_every_range_and_is_what_the_tests_run_on(installed):
    locked = dict(re.findall(r"(?m)^([\w-]+)==(\S+) \\$", (ROOT / "requirements.lock").read_text()))

    run(installed.with_name("pip"), "check")
    assert "turbohtml" in locked
    assert {name: metadata.version(name) for name in locked} == locked


def test_an_installed_copy_works_outside_the_checkout(installed, trained, tmp_path):
    run(installed, "--config", trained.config, "evaluate", "--html", "report.html", cwd=tmp_path)

    assert "<svg" in (tmp_path / "report.html").read_text()
    assert (installed.parents[1] / "share/milter-nb/systemd/milter-nb.service").exists()


def test_the_systems_python_reads_mail_as_ours_does(installed, trained):
    awkward = [
        b"Subject: no blank line\ncheap pills follow at once\n",
        message(
            html("<style>/* a */ .1, .a {display:none} @media print {.b {display:none}}</style><p class='1 b'>pills")
        ),
        message("-----BEGIN PGP MESSAGE-----\nVersion of a cash prize\n"),
        message(multipart(b"cheap pills without a header\n")),
    ]
    rows = run(installed, "--config", trained.config, "classify", "--json", trained.folder(awkward)).splitlines()

    assert [json.loads(row)["score"] for row in rows] == pytest.approx(trained.scores(awkward), abs=1e-4)


def test_both_services_work_as_their_own_users_and_the_daemon_sees_no_mail(installed, site, start, dovecot):
    need_root("running as other users")
    root = start(Scratch()).dir
    (root / "etc").mkdir()
    run(program("systemd-sysusers"), "--root", root, ROOT / "systemd/sysusers.conf")
    run(program("systemd-tmpfiles"), "--root", root, "--create", ROOT / "systemd/tmpfiles.conf")
    users, groups = (
        [line.split(":") for line in (root / "etc" / n).read_text().splitlines()] for n in ("passwd", "group")
    )

    def account(unit):
        parser = configparser.ConfigParser(strict=False, interpolation=None)
        parser.read(ROOT / "systemd" / unit)
        name, umask = parser["Service"]["User"], int(parser["Service"]["UMask"], 8)
        uid, gid = next(map(int, row[2:4]) for row in users if row[0] == name)
        extra = [int(row[2]) for row in groups if name in row[3].split(",")]
        return {"user": uid, "group": gid, "extra_groups": extra, "umask": umask, "cwd": "/"}

    daemon, trainer = account("milter-nb.service"), account("milter-nb-train.service")
    state, secret, ada = root / "var/lib/milter-nb", root / "etc/milter-nb/secrets/ada", dovecot.user()
    shutil.copy(ada.account["password_file"], secret)
    os.chown(secret, trainer["user"], trainer["group"])
    ada.put("Rubbish", *map(sample.spam, range(40)))
    ada.put("INBOX", *map(sample.ham, range(40)))
    site.configure(state_dir=str(state), milter={"socket": f"inet:127.0.0.1:{free_port()}"}, personal={"enabled": True})
    site.configure(imap={"accounts": [ada.account | {"password_file": str(secret)}]})
    site.command[0] = installed
    site.serve(**daemon)

    # Root goes first and in between, and must lock neither service out.
    for number, who in enumerate([{"umask": 0o077}, trainer] * 2):
        ada.put("Rubbish", sample.spam(100 + number))
        run(*site.command, "train", **who)
    newest = f"model {site.json('status')['model']['id']}"
    eventually(lambda: site.send(SPAM).headers["X-Milter-NB"] == newest)

    eventually(lambda: '"verdict"' in site.attempt("history", "--json").out)
    for private in (secret, state / "store/lessons.db"):
        assert subprocess.run(["cat", private], capture_output=True, **daemon).returncode == 1
    assert run("sh", "-c", f"cat {state}/model/personal/* | wc -c", **daemon) != "0\n"
