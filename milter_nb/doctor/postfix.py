"""Whether Postfix uses our socket, can reach it, and fails open. MAIL_CONFIG chooses the instance."""

import os
import pwd
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from milter_nb.config import values
from milter_nb.config.values import Address
from milter_nb.doctor.finding import Checked, Finding
from milter_nb.doctor.permissions import may

_ENTRY = re.compile(r"\{[^}]*\}|[^\s,{}]+")
#: By the usual names of their sockets and transports, and their usual ports.
_OTHER_FILTERS = {
    "SpamAssassin": r"spamass|spam[cd]\b(?<!rspam.)|spampd",
    "Rspamd": r"rspamd|:11332\b",
    "Amavis": r"amavis|:10024\b",
}


def check(address: Address) -> Checked:
    postconf = shutil.which("postconf", path=f"{os.environ.get('PATH', '')}:/usr/sbin:/usr/local/sbin")
    try:
        found = _Postfix(postconf) if postconf else None
    except (OSError, subprocess.SubprocessError, KeyError):
        found = None
    if found is None:
        unchecked = "not set up on this host, so the MTA's settings were not checked"
        return Checked([Finding("note", "postfix", unchecked)], set())
    faults = [Finding("FAIL", "postfix", fault) for fault in found.faults(address)]
    others = {name for name, sign in _OTHER_FILTERS.items() if re.search(sign, f"{found.milters} {found.filters}")}
    return Checked(faults or [Finding("ok", "postfix", f"uses {address}, and fails open")], others)


class _Postfix:
    def __init__(self, postconf: str) -> None:
        def ask(*arguments: str) -> dict[str, str]:
            done = subprocess.run([postconf, *arguments], capture_output=True, text=True, check=True, timeout=20)
            pairs = (line.partition("=") for line in done.stdout.splitlines())
            return {name.strip(): value.strip() for name, _, value in pairs}

        self.main = ask(
            "-x",
            "smtpd_milters",
            "non_smtpd_milters",
            "milter_default_action",
            "content_filter",
            "queue_directory",
            "mail_owner",
            "compatibility_level",
        )
        #: With any $variables in them as they are written.
        self.written = ask("smtpd_milters", "non_smtpd_milters")
        self.queue, self.user = Path(self.main["queue_directory"]), pwd.getpwnam(self.main["mail_owner"])
        fields = ask("-F", "*/*/chroot", "*/*/command")
        servers = [name.removesuffix("/command") for name, value in fields.items() if value.split()[:1] == ["smtpd"]]
        # "-" asks for the default, which was a chroot before Postfix 3.
        chroot_values = ("y", "-") if self.main["compatibility_level"] == "0" else ("y",)
        self.chrooted = any(fields[f"{name}/chroot"] in chroot_values for name in servers)
        self.milters = " ".join([self.main["smtpd_milters"], *ask("-xP", "*/*/smtpd_milters").values()])
        self.filters = " ".join([self.main["content_filter"], *ask("-xP", "*/*/content_filter").values()])

    def faults(self, address: Address) -> Iterator[str]:
        ours = self._entry(self.milters, address)
        path, queue = Path(address.host).resolve(), self.queue.resolve()
        inside = address.is_unix and path.is_relative_to(queue)
        if address.is_unix and self.chrooted and not inside:
            yield (
                f"smtpd is chrooted in {self.queue}, so it cannot reach {address}; "
                f"set milter.socket to inet:127.0.0.1:8897, or to a path under {self.queue}"
            )
        elif ours is None:
            name = f"unix:{path.relative_to(queue)}" if inside else str(address)
            wanted = f"{self.written['smtpd_milters']} {_failing_open(name)}".strip()
            yield f"smtpd_milters does not lead to our socket; run {_command('smtpd_milters', wanted)}"
        elif address.is_unix and path.exists() and not may(self.user, path, os.W_OK, queue if inside else Path("/")):
            yield f"user {self.user.pw_name} cannot write to {address}; set milter.socket_group to one of its groups"
        for name in self.written:
            if (entry := self._entry(self.main[name], address)) and not self._fails_open(entry):
                yield f"mail would stop whenever the filter does; run {self._opening(name, entry)}"
        if ours and not self._entry(self.main["smtpd_milters"], address) and not self._fails_open(ours):
            entry = _failing_open(_socket_in(ours))
            yield f"mail would stop whenever the filter does; in master.cf, name it as {entry}"

    def _entry(self, milters: str, address: Address) -> str | None:
        """Ours in a list of milters, as it is written there."""
        return next((entry for entry in _ENTRY.findall(milters) if self._leads_to(_socket_in(entry), address)), None)

    def _fails_open(self, entry: str) -> bool:
        own = re.search(r"default_action\s*=\s*(\w+)", entry)
        return (own[1] if own else self.main["milter_default_action"]) == "accept"

    def _opening(self, name: str, entry: str) -> str:
        """The command that makes our milter fail open, and leaves the others as they are."""
        milters = self.written[name] if entry in self.written[name] else self.main[name]
        return _command(name, milters.replace(entry, _failing_open(_socket_in(entry))))

    def _leads_to(self, entry: str, address: Address) -> bool:
        kind, _, rest = entry.partition(":")
        if kind == "inet":
            host, _, port = rest.rpartition(":")
            same = host.strip("[]") == address.host or (host == "localhost" and values.is_loopback(address.host))
            return port == str(address.port) and (same or address.host in ("0.0.0.0", "::"))
        path = self.queue / (rest.lstrip("/") if self.chrooted else rest)
        return kind in ("unix", "local") and path.resolve() == Path(address.host).resolve()


def _socket_in(entry: str) -> str:
    return re.split(r"[\s,]", entry.strip("{} \t"))[0]


def _failing_open(socket: str) -> str:
    return f"{{ {socket}, default_action=accept }}"


def _command(name: str, value: str) -> str:
    return f"postconf {shlex.quote(f'{name}={value}')} && postfix reload"
