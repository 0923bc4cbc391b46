"""Log in to an IMAP server, over verified TLS, without a secret ever reaching a message."""

import os
import shlex
import ssl
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError

from milter_nb.config.settings import Account, Settings
from milter_nb.errors import MilterNBError

_TIMEOUT_SECONDS = 60


class ConnectionLostError(MilterNBError):
    """Trying again may work."""


class Mailbox(NamedTuple):
    #: What lessons, `forget` and personal models call it.
    name: str
    account: Account
    #: Whose mail a master user opens.
    acting_for: str | None = None


def mailboxes(account: Account) -> list[Mailbox]:
    users = list(account.users)
    if account.users_file:
        lines = [line.strip() for line in _read(account.users_file, "users_file").splitlines()]
        users += [line for line in lines if line and not line.startswith("#")]
    elif not users:
        return [Mailbox(account.name or account.user.lower(), account)]
    return [Mailbox(user.lower(), account, user) for user in dict.fromkeys(users)]


def all_mailboxes(settings: Settings) -> tuple[list[Mailbox], list[str]]:
    """Those that can be listed, and what stopped the others. A name's first entry wins."""
    found: dict[str, Mailbox] = {}
    failures = []
    for account in settings.imap.accounts:
        try:
            found = {mailbox.name: mailbox for mailbox in mailboxes(account)} | found
        except MilterNBError as error:
            failures.append(str(error))
    return list(found.values()), failures


@contextmanager
def connected(mailbox: Mailbox) -> Iterator[IMAPClient]:
    """Whatever goes wrong with the server inside becomes a MilterNBError."""
    account, secret, client = mailbox.account, _secret(mailbox), None
    place = f"{account.host}:{account.port or (993 if account.tls == 'implicit' else 143)}"
    fix = "check the user and the password"
    try:
        context = None if account.tls == "none" else _tls(account.ca_file)
        implicit = account.tls == "implicit"
        client = IMAPClient(account.host, account.port, ssl=implicit, ssl_context=context, timeout=_TIMEOUT_SECONDS)
        client.normalise_times = False
        if account.tls == "starttls":
            client.starttls(context)
        _log_in(client, mailbox, secret)
        fix = "see the server's log"
        yield client
        with suppress(OSError, IMAPClientError):
            client.logout()
    except ssl.SSLCertVerificationError as error:
        raise MilterNBError(
            f"{place}: certificate not trusted ({error.verify_message}); use the name on it, or set ca_file"
        ) from None
    except (OSError, IMAPClientAbortError) as error:
        kind = ConnectionLostError if client else MilterNBError
        cause = (error.strerror if isinstance(error, OSError) else "") or type(error).__name__
        raise kind(f"{place}: connection failed ({cause}); check host, port and tls") from None
    except IMAPClientError as error:
        raise MilterNBError(f"{place}: {str(error).replace(secret, '***')[:200]}; {fix}") from None
    finally:
        if client:
            with suppress(OSError):
                client.shutdown()


def _log_in(client: IMAPClient, mailbox: Mailbox, secret: str) -> None:
    account = mailbox.account
    if account.token_command:
        client.oauth2_login(mailbox.acting_for or account.user, secret)
    elif mailbox.acting_for or client.has_capability("AUTH=PLAIN") or not (account.user + secret).isascii():
        # RFC 4616: PLAIN carries UTF-8, which LOGIN cannot, and the user to act for.
        client.plain_login(account.user, secret, mailbox.acting_for)
    else:
        client.login(account.user, secret)


@cache
def _tls(ca_file: Path | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise MilterNBError(f"ca_file {ca_file}: {error.strerror}; name a readable PEM file") from None


def secret_file(account: Account) -> Path | None:
    if not account.password_credential:
        return account.password_file
    if not (folder := os.environ.get("CREDENTIALS_DIRECTORY")):
        raise MilterNBError(
            f"password_credential {account.password_credential} is only there under systemd; "
            "start the trainer's unit, with LoadCredential= set in it"
        )
    return Path(folder, account.password_credential)


def _secret(mailbox: Mailbox) -> str:
    if file := secret_file(mailbox.account):
        lines = _read(file, "the password file").strip("\r\n").split("\n")
        if len(lines) > 1 or not lines[0]:
            raise MilterNBError(f"{file} must hold the password alone, on one line")
        return lines[0]
    try:
        done = subprocess.run(
            shlex.split(mailbox.account.token_command or ""),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
            env=os.environ | {"MILTER_NB_USER": mailbox.acting_for or mailbox.account.user},
            check=True,
        )
        return done.stdout.split()[-1].decode()
    except (OSError, ValueError, IndexError, subprocess.SubprocessError):
        raise MilterNBError("token_command gave no token; run it by hand, as the trainer's user") from None


def _read(file: Path, role: str) -> str:
    try:
        return file.read_text("utf-8-sig")
    except OSError as error:
        raise MilterNBError(f"{role} {file}: {error.strerror}; let the trainer's user read it") from None
    except UnicodeDecodeError:
        raise MilterNBError(f"{role} {file} is not UTF-8; save it as UTF-8") from None
