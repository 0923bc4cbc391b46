"""The list of mailboxes, why a login fails, and the recipes in the manual."""

import os
import shlex
import subprocess
import time

import pytest

from milter_nb.demo import sample
from tests.support.dovecot import MASTER_PASSWORD, Dovecot
from tests.support.mail import attached, message, multipart, part
from tests.support.mta import NOBODY
from tests.support.processes import eventually, need_root, program
from tests.support.site import SPAM


class Staff(Dovecot):
    """Its users are in a file, which `nobody` can list through the socket that docs/training.md sets up."""

    def __init__(self):
        need_root("listing users as another user")
        super().__init__(staff=True)

    def employ(self, *names):
        (self.dir / "staff").write_text("".join(f"{name}::::::\n" for name in names))
        os.utime(self.dir / "staff", (0, next(self.numbers)))
        time.sleep(1.05)  # Dovecot looks at the file's size and time, once a second

    @property
    def listing(self):
        as_nobody = [program("setpriv"), f"--reuid={NOBODY.pw_uid}", f"--regid={NOBODY.pw_gid}", "--clear-groups"]
        return [*as_nobody, program("doveadm"), "-O", "user", "-a", f"{self.dir}/run/milter-nb-userdb", "*"]

    def master(self, **users):
        (self.dir / "master").write_text(MASTER_PASSWORD)
        (self.dir / "master").chmod(0o600)
        account = {"host": "127.0.0.1", "port": self.port, "tls": "none", "user": "master"}
        return account | {"password_file": str(self.dir / "master")} | users


@pytest.fixture
def staff(start):
    return start(Staff())


def test_users_come_from_doveadm_so_joiners_are_learned_and_leavers_fail_nothing(site, staff):
    staff.employ("ada", "bob")
    staff.user("ada").put("Rubbish", sample.spam(1))
    site.configure(imap={"accounts": [staff.master(users_command=shlex.join(staff.listing))], "poll_interval": "1s"})
    site.run("train")
    imap_lines = [line for line in site.attempt("doctor").out.splitlines() if " imap " in line]
    assert imap_lines == ["ok    imap         2 accounts: spam from Rubbish; ham from INBOX; sent mail from no folder"]

    staff.employ("ada", "carol")
    staff.user("carol").put("Rubbish", sample.spam(2))
    site.run("train")
    assert site.lessons["spam"] == 2

    site.spawn(*site.command, "train", "--watch")
    staff.employ("ada", "carol", "dan")
    staff.user("dan").put("Rubbish", sample.spam(3))
    eventually(lambda: site.lessons["spam"] == 3)


@pytest.mark.parametrize(
    ("command", "cause"),
    [("sh -c 'echo ada; echo no socket >&2; exit 1'", "no socket"), ("true", "named nobody"), ("nope", "No such file")],
)
def test_a_command_that_gives_no_whole_list_fails_the_run(site, ada, command, cause):
    site.configure(imap={"accounts": [ada.account | {"users_command": command}]})
    status, _, err = site.attempt("train")
    assert (status, "users_command gave no users" in err, cause in err) == (1, True, True)


def test_a_deleted_user_is_named_as_the_cause(site, staff):
    staff.employ("ada")
    site.configure(imap={"accounts": [staff.master(users=["ada", "bob"])]})
    (problem,) = [line for line in site.attempt("train").err.splitlines() if "account" in line]
    assert ("account bob" in problem, "may have been deleted" in problem) == (True, True)


def test_a_server_with_trouble_of_its_own_is_not_blamed_on_the_password(site, start):
    server = start(Staff())
    server.employ("ada")
    site.configure(imap={"accounts": [server.user("ada").account]})
    server.employ()  # as when its database of users is out of reach
    problem = site.attempt("train").err
    assert ("see its log" in problem, "check the user" in problem) == (True, False)


def test_a_missing_password_file_is_not_blamed_on_permissions(site, ada):
    site.configure(imap={"accounts": [ada.account | {"password_file": "absent"}]})
    assert "absent does not exist; correct its name" in site.attempt("train").err


def test_a_full_disk_is_named_as_the_cause(site):
    need_root("mounting a small disk")
    site.state.mkdir()
    spam, ham = site.folder(map(sample.spam, range(30))), site.folder(map(sample.ham, range(30)))
    command = shlex.join(map(str, site.command))
    script = f"mount -t tmpfs -o size=8m none {site.state}; {command} learn --spam {spam} --ham {ham}; {command} status"
    done = subprocess.run([program("unshare"), "--mount", "sh", "-c", script], capture_output=True, text=True)
    assert "model/site: No space left on device; free some space" in done.stderr
    assert [line for line in done.stdout.splitlines() if line.startswith("problem")] == [
        f"problem   the disk of {site.state} is full; free some space, and run `milter-nb learn`"
    ]


def test_a_reporting_mailbox_teaches_what_is_forwarded_to_it(site, ada):
    site.configure(
        imap={"accounts": [ada.account | {"spam_folders": ["INBOX"], "ham_folders": [], "sent_folders": []}]}
    )
    report = message(multipart(part("Another one"), attached(SPAM)), "Fwd: this", "bob@example.org")
    ada.put("INBOX", report, flags=())

    site.run("train")

    assert (site.label(SPAM), site.lessons) == ("spam", {"spam": 1, "ham": 0})
