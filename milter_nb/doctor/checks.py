"""All the checks in their order, with those of the daemon and of learning."""

import time
from collections.abc import Iterator

from milter_nb import status
from milter_nb.config.settings import Settings
from milter_nb.daemon.client import PROBE_ID, Client
from milter_nb.doctor import mailboxes, permissions, postfix, relays, sieve
from milter_nb.doctor.finding import Finding
from milter_nb.mail.extract import GTUBE
from milter_nb.policy import marking

_STALE_SECONDS = 86400
_PROBE = b"Subject: milter-nb doctor\n\n%s\n"


def examine(settings: Settings) -> Iterator[Finding]:
    state = status.gather(settings)
    yield from permissions.check(settings)
    yield from _daemon(settings, state)
    mta = postfix.check(settings.milter.socket)
    yield from mta.findings
    yield from sieve.check(is_beside=settings.milter.mode == marking.BESIDE)
    imap = mailboxes.check(settings)
    yield from imap.findings
    yield from _other_filters(settings, mta.other_filters | imap.other_filters)
    yield from _learning(settings, state)
    yield from relays.check(settings)


def _daemon(settings: Settings, state: status.Status) -> Iterator[Finding]:
    address = settings.milter.socket
    try:
        with Client(address, timeout=10, queue_id=PROBE_ID) as client:
            test, plain = client.send(_PROBE % GTUBE), client.send(_PROBE % b"Which model is in use?")
    except OSError as error:
        cause = error.strerror or "no milter's answer came"
        yield Finding("FAIL", "daemon", f"{address}: {cause}; run systemctl start milter-nb, or `milter-nb serve`")
        return
    if test.headers.get(marking.MARK, "").startswith(marking.TRIAL):
        yield Finding("note", "daemon", f"{address} answers in trial mode, so it tags nothing")
    elif test.refusal or test.headers.get(marking.FLAG) == "YES":
        yield Finding("ok", "daemon", f"{address} answers, and calls the GTUBE test message spam")
    else:
        said = test.headers.get(marking.MARK, "no header of ours")
        yield Finding("FAIL", "daemon", f"the GTUBE test message passed ({said}); check milter.socket and the log")
    if state.model and state.trained and not plain.refusal:
        newest, used = f"model {state.model.id}", plain.headers.get(marking.MARK, "no model")
        if used.endswith(newest):
            yield Finding("ok", "model", f"the daemon has the newest, {state.model.id}")
        else:
            fix = "give the daemon and the trainer one state_dir that both can read, and reload"
            yield Finding("FAIL", "model", f"the daemon says '{used}', but the newest is {newest}; {fix}")


def _other_filters(settings: Settings, names: set[str]) -> Iterator[Finding]:
    others = " and ".join(sorted(names))
    if names and settings.milter.has_other_filter:
        yield Finding("ok", "filters", f"{others} also filters this mail, and its verdict stands")
    elif names:
        harm = "so one filter may erase the other's verdict; set milter.mode to beside, or take it out"
        yield Finding("note", "filters", f"{others} seems to filter this mail too, {harm}")


def _learning(settings: Settings, state: status.Status) -> Iterator[Finding]:
    yield from (Finding("FAIL", "learning", problem) for problem in state.problems)
    yield from (Finding("note", "learning", warning) for warning in state.warnings)
    if state.missing_in_words:
        yield Finding("note", "learning", f"mail passes unscored until {state.missing_in_words} are learned")
    if state.last_success is None:
        yield Finding("note", "learning", "has not succeeded yet; run `milter-nb train` or `learn`")
        return
    age = time.time() - state.last_success
    if settings.imap.accounts and age > _STALE_SECONDS:
        fix = "run systemctl enable --now milter-nb-watch"
        yield Finding("FAIL", "learning", f"last succeeded {status.ago(age)}; {fix}")
    elif not state.last_run_failed:
        yield Finding("ok", "learning", f"last succeeded {status.ago(age)}")
