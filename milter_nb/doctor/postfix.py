"""Whether Postfix uses our socket, can reach it, and fails open. MAIL_CONFIG chooses the instance."""

import os
import pwd
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from milter_nb.config import values
from milter_nb.config.values import Address
from milter_nb.doctor.finding import Finding
from milter_nb.doctor.permissions import may

_ENTRY = re.compile(r"\{([^}]*)\}|([^\s,{}]+)")


def check(address: Address) -> Iterator[Finding]:
    postconf = shutil.which("postconf", path=f"{os.environ.get('PATH', '')}:/usr/sbin:/usr/local/sbin")
    try:
        found = _Postfix(postconf) if postconf else None
    except (OSError, subprocess.SubprocessError, KeyError):
        found = None
    if found is None:
        yield Finding("note", "postfix", "not set up on this host, so the MTA's settings were not checked")
        return
    faults = list(found.faults(address))
    yield from (Finding("FAIL", "postfix", fault) for fault in faults)
    if not faults:
        yield Finding("ok", "postfix", f"uses {address}, and fails open")


class _Postfix:
    def __init__(self, postconf: str) -> None:
        def ask(*arguments: str) -> dict[str, str]:
            done = subprocess.run([postconf, *arguments], capture_output=True, text=True, check=True, timeout=20)
            pairs = (line.partition("=") for line in done.stdout.splitlines())
            return {name.strip(): value.strip() for name, _, value in pairs}

        self.main = ask(
            "-x",
            "smtpd_milters",
            "milter_default_action",
            "queue_directory",
            "mail_owner",
            "compatibility_level",
        )
        self.queue, self.user = Path(self.main["queue_directory"]), pwd.getpwnam(self.main["mail_owner"])
        fields = ask("-F", "*/*/chroot", "*/*/command")
        servers = [name.removesuffix("/command") for name, value in fields.items() if value.split()[:1] == ["smtpd"]]
        # "-" asks for the default, which was a chroot before Postfix 3.
        chroot_values = ("y", "-") if self.main["compatibility_level"] == "0" else ("y",)
        self.chrooted = any(fields[f"{name}/chroot"] in chroot_values for name in servers)
        self.milters = " ".join([self.main["smtpd_milters"], *ask("-xP", "*/*/smtpd_milters").values()])

    def faults(self, address: Address) -> Iterator[str]:
        entries = [(braced or bare).replace(",", " ").strip() for braced, bare in _ENTRY.findall(self.milters)]
        ours = next((entry for entry in entries if entry and self._leads_to(entry.split()[0], address)), None)
        path, queue = Path(address.host).resolve(), self.queue.resolve()
        inside = address.is_unix and path.is_relative_to(queue)
        if address.is_unix and self.chrooted and not inside:
            yield (
                f"smtpd is chrooted in {self.queue}, so it cannot reach {address}; "
                f"set milter.socket to inet:127.0.0.1:8897, or to a path under {self.queue}"
            )
        elif ours is None:
            name = f"unix:{path.relative_to(queue)}" if inside else address
            yield f"smtpd_milters does not lead to our socket; add {name} to it in main.cf, and reload Postfix"
        elif address.is_unix and path.exists() and not may(self.user, path, os.W_OK, queue if inside else Path("/")):
            yield f"user {self.user.pw_name} cannot write to {address}; set milter.socket_group to one of its groups"
        own = re.search(r"default_action\s*=\s*(\w+)", ours or "")
        if (own[1] if own else self.main["milter_default_action"]) != "accept":
            yield "mail would stop whenever the filter does; run postconf milter_default_action=accept"

    def _leads_to(self, entry: str, address: Address) -> bool:
        kind, _, rest = entry.partition(":")
        if kind == "inet":
            host, _, port = rest.rpartition(":")
            same = host.strip("[]") == address.host or (host == "localhost" and values.is_loopback(address.host))
            return port == str(address.port) and (same or address.host in ("0.0.0.0", "::"))
        path = self.queue / (rest.lstrip("/") if self.chrooted else rest)
        return kind in ("unix", "local") and path.resolve() == Path(address.host).resolve()
