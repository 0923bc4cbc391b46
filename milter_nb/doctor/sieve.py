"""Whether our Sieve rule is on, and has changed nothing else in Dovecot. DOVECOT_FOLDER chooses the instance.

scripts/install-sieve judges its work by `faults`, on the system's Python, so this may use only the standard library.
"""

import itertools
import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from milter_nb.doctor import doveconf
from milter_nb.doctor.doveconf import Config, Delivery, Key, Values
from milter_nb.doctor.finding import Finding

DEFAULT_FOLDER = "/etc/dovecot"
#: The name of our rule's section on 2.4.
SCRIPT = "sieve_script milter-nb"

NEEDED_EXTENSIONS = frozenset({"fileinto", "mailbox", "special-use"})
#: Those of them that Dovecot offers unless it is told otherwise.
_DEFAULT_EXTENSIONS = frozenset({"fileinto", "mailbox"})


class Files:
    def __init__(self, folder: Path) -> None:
        self.main = folder / "dovecot.conf"
        self.rule = folder / "milter-nb-junk.sieve"
        self.settings = folder / "milter-nb.conf"
        #: Where release 0.2.0 put them, so that Dovecot read them before local.conf.
        self.old_settings = folder / "conf.d/99-milter-nb.conf"

    def installed(self) -> list[Path]:
        return [file for file in (self.settings, self.old_settings) if file.exists()]

    def text_without_ours(self) -> str:
        return doveconf.text_without(self.main, self.installed())


def check(*, is_beside: bool = False) -> Iterator[Finding]:
    folder = Path(os.environ.get("DOVECOT_FOLDER", DEFAULT_FOLDER)).absolute()
    files = Files(folder)
    try:
        if not files.installed():
            return
        found = faults(doveconf.read_text(files.text_without_ours()), doveconf.read(files.main), files.rule)
    except (doveconf.RefusedError, OSError) as error:
        yield Finding("note", "sieve", f"Dovecot's settings were not checked: {error}")
        return
    is_old = files.rule.exists() and b"X-Milter-NB" not in files.rule.read_bytes()
    if not files.rule.exists():
        found.append(f"{files.rule} is missing")
    elif is_old and is_beside:
        found.append("the rule is an old one, which does not file on both filters' verdicts")
    fix = f"run scripts/install-sieve {shlex.quote(str(folder))} && doveadm reload"
    yield from (Finding("FAIL", "sieve", f"{fault}; {fix}") for fault in found)
    if not found:
        yield Finding("ok", "sieve", "the rule is on for LDA and LMTP, and Dovecot's other settings are intact")
    if is_old and not found:
        yield Finding("note", "sieve", f"the rule is an old one, which users' own rules cannot overrule; {fix}")


def faults(without: Config, with_ours: Config, rule: Path) -> list[str]:
    """Each way in which our settings do less, or more, than turn Sieve and the rule on."""
    found = []
    for name, before in without.deliveries.items():
        found += [f"{name} {fault}" for fault in _delivery_faults(before, with_ours.deliveries[name], rule)]
    delivery_blocks = {(f"protocol {protocol}",) for protocol in doveconf.DELIVERY_PROTOCOLS}
    for filters in sorted({*without.blocks, *with_ours.blocks} - delivery_blocks):
        if changed := _changed(without.blocks.get(filters, {}), with_ours.blocks.get(filters, {}), rule):
            found.append(f"our settings change {_names(changed)} for {', '.join(filters) or 'every protocol'}")
    return found


def missing_extensions(delivery: Delivery) -> list[str]:
    """Those that the rule needs and cannot use."""
    return sorted(NEEDED_EXTENSIONS - _users_extensions(delivery) - delivery.members("sieve_global_extensions"))


def global_scripts(delivery: Delivery, when: Literal["before", "after"]) -> Iterator[tuple[str, str]]:
    """2.3's sieve_after, sieve_after2 and so on, with their values, up to the first empty one, where it stops."""
    for number in itertools.count(1):
        name = f"sieve_{when}" if number == 1 else f"sieve_{when}{number}"
        yield name, delivery.get(name)
        if not delivery.get(name):
            return


def _delivery_faults(before: Delivery, after: Delivery, rule: Path) -> Iterator[str]:
    had, has = before.members("mail_plugins"), after.members("mail_plugins")
    if lost := had - has - {"sieve"}:
        yield f"lacks plugins that it has without our settings: {_words(lost)}"
    if gained := has - had - {"sieve"}:
        yield f"has plugins that it lacks without our settings: {_words(gained)}"
    if "sieve" not in has:
        yield "has Sieve off, because the mail_plugins that applies to it lacks sieve"
    if after.get("sieve_enabled") == "no":
        yield "has Sieve off, because of sieve_enabled = no"
    scripts = [script for _, script in (*global_scripts(after, "before"), *global_scripts(after, "after"))]
    if not any(_is_rule(script, rule) for script in [after.get(SCRIPT, "path"), *scripts]):
        yield "does not run our rule"
    if missing := missing_extensions(after):
        yield f"cannot run our rule, because sieve_global_extensions lacks {' '.join(missing)}"
    if taken := _users_extensions(before) - _users_extensions(after):
        yield f"refuses users' scripts an extension that they have without our settings: {_words(taken)}"
    if dropped := before.members("sieve_global_extensions") - after.members("sieve_global_extensions"):
        yield f"lacks sieve_global_extensions that it has without our settings: {_words(dropped)}"
    if changed := [key for key in _changed(before.values, after.values, rule) if key[0] != "mail_plugins"]:
        yield f"has another {_names(changed)} than it has without our settings"


def _users_extensions(delivery: Delivery) -> set[str]:
    """Naming an extension in sieve_global_extensions keeps it from users, even if sieve_extensions names it too."""
    return delivery.members("sieve_extensions", _DEFAULT_EXTENSIONS) - delivery.members("sieve_global_extensions")


def _changed(before: Values, after: Values, rule: Path) -> list[Key]:
    """The settings that differ, other than those that are ours to set."""
    ours = {SCRIPT, "sieve_global_extensions", "lda_mailbox_autosubscribe"}
    ours |= {key[0] for key, value in after.items() if _is_rule(value, rule) and not before.get(key)}
    return [key for key in sorted({*before, *after}) if before.get(key) != after.get(key) and key[0] not in ours]


def _is_rule(script: str, rule: Path) -> bool:
    return script.endswith(rule.name) and Path(script).resolve() == rule.resolve()


def _words(words: set[str]) -> str:
    return " ".join(sorted(words))


def _names(keys: list[Key]) -> str:
    return ", ".join("/".join(key) for key in keys)
