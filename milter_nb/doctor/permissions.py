"""Who can read the state and the secrets."""

import os
import pwd
from collections.abc import Iterator
from pathlib import Path

from milter_nb.config.settings import Settings
from milter_nb.doctor.finding import Finding
from milter_nb.modelfile.folder import site_path
from milter_nb.store import sqlite

_DAEMON_USER = "milter-nb"


def may(user: pwd.struct_passwd, path: Path, wanted: int, root: Path = Path("/")) -> bool:
    """By the mode bits of `path` and of the folders between it and `root`."""
    groups = os.getgrouplist(user.pw_name, user.pw_gid)

    def allows(step: Path, bits: int) -> bool:
        found = step.stat()
        owner, group, others = (found.st_mode >> shift & 0o7 for shift in (6, 3, 0))
        granted = owner if found.st_uid == user.pw_uid else group if found.st_gid in groups else others
        return granted & bits == bits

    folders = [folder for folder in path.parents if folder.is_relative_to(root)]
    return user.pw_uid == 0 or (all(allows(folder, os.X_OK) for folder in folders) and allows(path, wanted))


def check(settings: Settings) -> Iterator[Finding]:
    try:
        faults = [*_state(settings.state_dir), *_secrets(settings)]
    except PermissionError as error:
        faults = [f"cannot look at {error.filename}; run doctor as root"]
    yield from (Finding("FAIL", "permissions", fault) for fault in faults)
    if not faults:
        yield Finding("ok", "permissions", "the state and the secrets are private")


def _state(state_dir: Path) -> Iterator[str]:
    if not state_dir.exists():
        if not os.access(next(folder for folder in state_dir.parents if folder.exists()), os.W_OK):
            yield f"{state_dir} cannot be made; make it for the trainer's user, or change state_dir"
        return
    store, model, owner = sqlite.path_in(state_dir), site_path(state_dir), state_dir.stat().st_uid
    for path in filter(Path.exists, (state_dir, model.parent, model)):
        if path.stat().st_mode & 0o002:
            yield f"anyone can write to {path}; run chmod o-w {path}"
    for path in filter(Path.exists, (store.parent, store)):
        if path.stat().st_mode & 0o077:
            yield f"{path} holds mail text, and others can read it; run chmod go= {path}"
        if owner and path.stat().st_uid != owner:
            yield f"{path} is not the trainer's; run chown -R --reference={state_dir} {store.parent}"
    daemon = _daemon_user(state_dir)
    if daemon and model.exists() and not may(daemon, model, os.R_OK):
        yield f"the daemon cannot read {model}; run systemd-tmpfiles --create milter-nb.conf"


def _secrets(settings: Settings) -> Iterator[str]:
    daemon = _daemon_user(settings.state_dir)
    for path in {account.password_file for account in settings.imap.accounts if account.password_file}:
        if not path.exists():
            yield f"{path} does not exist; write the password into it"
        elif path.stat().st_mode & 0o007 or (daemon and may(daemon, path, os.R_OK)):
            yield f"others than the trainer can read {path}; give it to the trainer's user, and run chmod 600 {path}"
        elif daemon and not may(pwd.getpwuid(settings.state_dir.stat().st_uid), path, os.R_OK):
            yield f"the trainer cannot read {path}; run chown --reference={settings.state_dir} {path}"


def _daemon_user(state_dir: Path) -> pwd.struct_passwd | None:
    """The shipped unit's user, if this state folder is laid out for it."""
    try:
        user, found = pwd.getpwnam(_DAEMON_USER), state_dir.stat()
    except (KeyError, FileNotFoundError):
        return None
    return user if found.st_gid == user.pw_gid and found.st_uid != user.pw_uid else None
