"""The mailboxes that the settings name, and the secrets that open them."""

import os
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

from milter_nb.config.settings import Account, Settings
from milter_nb.errors import MilterNBError

_COMMAND_SECONDS = 60


class NoCredentialsError(MilterNBError):
    """The password is a systemd credential, and this process was not started by its unit."""


class Mailbox(NamedTuple):
    #: What lessons, `forget` and personal models call it.
    name: str
    account: Account
    #: Whose mail a master user opens.
    acting_for: str | None = None


class MailboxList(NamedTuple):
    mailboxes: list[Mailbox]
    #: Why some accounts' users could not be listed.
    failures: list[str]


def all_mailboxes(settings: Settings) -> MailboxList:
    """A name's first entry wins."""
    found: dict[str, Mailbox] = {}
    failures = []
    for account in settings.imap.accounts:
        try:
            for mailbox in _mailboxes(account):
                found.setdefault(mailbox.name, mailbox)
        except MilterNBError as error:
            failures.append(str(error))
    return MailboxList(list(found.values()), failures)


def _mailboxes(account: Account) -> list[Mailbox]:
    if not account.is_master:
        return [Mailbox(account.name or account.user.lower(), account)]
    users = list(account.users)
    if account.users_file:
        users += _names(_read(account.users_file, "users_file", "list the users in it, one to a line"))
        if not users:
            raise MilterNBError(f"users_file {account.users_file} names nobody; list the users in it, one to a line")
    if account.users_command:
        users += _listed_by(account.users_command)
    return [Mailbox(user.lower(), account, user) for user in users]


def _listed_by(command: str) -> list[str]:
    """Part of a list is none, since whoever is missing would go unlearned in silence."""
    try:
        users = _names(_output_of(command).decode("utf-8-sig"))
        cause = "it named nobody"
    except subprocess.CalledProcessError as error:
        said = error.stderr.decode(errors="replace").strip().partition("\n")[0][:200]
        users, cause = [], said or f"it exited with {error.returncode}"
    except subprocess.TimeoutExpired:
        users, cause = [], f"it took over {_COMMAND_SECONDS} seconds"
    except (OSError, ValueError) as error:
        users, cause = [], str(error)
    if not users:
        raise MilterNBError(f"users_command gave no users ({cause}); run it by hand, as the trainer's user")
    return users


def _names(text: str) -> list[str]:
    return [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]


def secret(mailbox: Mailbox) -> str:
    """Its password or token."""
    file = _password_file(mailbox.account)
    if file is None:
        return _token(mailbox)
    lines = _read(file, "the password file", "write the password into it").strip("\r\n").split("\n")
    if len(lines) > 1 or not lines[0]:
        raise MilterNBError(f"{file} must hold the password alone, on one line")
    return lines[0]


def _password_file(account: Account) -> Path | None:
    if not account.password_credential:
        return account.password_file
    if not (folder := os.environ.get("CREDENTIALS_DIRECTORY")):
        raise NoCredentialsError(
            f"password_credential {account.password_credential} is only there under systemd; "
            "start the trainer's unit, with LoadCredential= set in it"
        )
    return Path(folder, account.password_credential)


def _token(mailbox: Mailbox) -> str:
    try:
        user = mailbox.acting_for or mailbox.account.user
        return _output_of(mailbox.account.token_command or "", MILTER_NB_USER=user).split()[-1].decode()
    except (OSError, ValueError, IndexError, subprocess.SubprocessError):
        raise MilterNBError("token_command gave no token; run it by hand, as the trainer's user") from None


def _output_of(command: str, **variables: str) -> bytes:
    return subprocess.run(
        shlex.split(command),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=_COMMAND_SECONDS,
        env=os.environ | variables,
        check=True,
    ).stdout


def _read(file: Path, role: str, how_to_make: str) -> str:
    try:
        return file.read_text("utf-8-sig")
    except FileNotFoundError:
        raise MilterNBError(f"{role} {file} does not exist; correct its name, or make it and {how_to_make}") from None
    except OSError as error:
        raise MilterNBError(f"{role} {file}: {error.strerror}; let the trainer's user read it") from None
    except UnicodeDecodeError:
        raise MilterNBError(f"{role} {file} is not UTF-8; save it as UTF-8") from None
