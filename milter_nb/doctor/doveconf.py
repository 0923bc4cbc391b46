"""The settings that Dovecot 2.3 or 2.4 really has, and those that it would have without some of its files.

Nothing here changes Dovecot's folder. Settings that doveconf refuses raise RefusedError, and files that cannot be read
raise OSError. scripts/install-sieve imports this on the system's Python, so it may use only the standard library.
"""

import glob
import os
import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from milter_nb.errors import MilterNBError

DELIVERY_PROTOCOLS = ("lda", "lmtp")

#: A setting's sections and then its name, such as ("namespace inbox", "prefix"). 2.3's "plugin" section is left out.
Key = tuple[str, ...]
Values = dict[Key, str]
#: The blocks that limit where a setting applies, such as ("local 127.0.0.1", "protocol lmtp").
Filters = tuple[str, ...]

_FILTER = re.compile(r"(protocol|local|local_name|remote) ")
_INCLUDE = re.compile(r"\s*(!include(?:_try)?)\s+(.*?)\s*(?:#.*)?$")


class RefusedError(MilterNBError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"Dovecot refuses its settings ({cause}); correct them until doveconf -n succeeds")
        self.cause = cause


@dataclass(frozen=True)
class Delivery:
    """The settings of one way in which mail is delivered."""

    #: From the most general to the most specific. On 2.4, doveconf shows only what the last of them does to a list.
    layers: tuple[Values, ...]

    @property
    def values(self) -> Values:
        return {key: value for layer in self.layers for key, value in layer.items()}

    def get(self, *key: str) -> str:
        return self.values.get(key, "")

    def members(self, name: str, default: frozenset[str] = frozenset()) -> set[str]:
        """What a list holds. `name = a b` replaces the list, and 2.4's `name { a = yes }` changes it."""
        members = set(default)
        for layer in self.layers:
            if (name,) in layer:
                members = _listed(layer[name,], default)
            switches = {key[1]: value for key, value in layer.items() if key[:-1] == (name,)}
            members |= {member for member, value in switches.items() if value == "yes"}
            members -= {member for member, value in switches.items() if value == "no"}
        return members


@dataclass(frozen=True)
class Config:
    blocks: dict[Filters, Values]
    #: "lda", "lmtp", and LMTP at each address that has plugins or Sieve settings of its own.
    deliveries: dict[str, Delivery]

    @property
    def is_2_3(self) -> bool:
        return ("dovecot_config_version",) not in self.blocks[()]


def read(file: Path) -> Config:
    blocks = _ask(file)
    deliveries = {}
    for protocol in DELIVERY_PROTOCOLS:
        general = [values for filters, values in blocks.items() if _covers(filters, protocol) and not _address(filters)]
        deliveries[protocol] = Delivery((*general, _ask(file, "-f", f"protocol={protocol}")[()]))
    for filters, values in blocks.items():
        matters = any(key[0].startswith(("mail_plugins", "sieve")) for key in values)
        if matters and _address(filters) and _covers(filters, "lmtp"):
            deliveries[f"lmtp ({_address(filters)})"] = Delivery((*deliveries["lmtp"].layers, values))
    return Config(blocks, deliveries)


def read_text(text: str) -> Config:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "dovecot.conf")
        file.write_bytes(os.fsencode(text))
        return read(file)


def text_without(file: Path, unwanted: Collection[Path]) -> str:
    """Settings that mean, in any folder, what `file` would mean if the unwanted files were gone."""
    lines = []
    for line in _lines(file):
        if not (include := _INCLUDE.match(line)):
            lines.append(line)
            continue
        directive, pattern = include.groups()
        matches = [file.parent / name for name in sorted(glob.glob(pattern, root_dir=file.parent))]
        if not matches:
            lines.append(f"{directive} {file.parent / pattern}")
        for match in matches:
            if match.resolve() in map(Path.resolve, unwanted):
                continue
            has_includes = any(map(_INCLUDE.match, _lines(match)))
            lines.append(text_without(match, unwanted) if has_includes else f"{directive} {match}")
    return "\n".join(lines) + "\n"


def _lines(file: Path) -> list[str]:
    return os.fsdecode(file.read_bytes()).split("\n")


def _ask(file: Path, *options: str) -> dict[Filters, Values]:
    done = subprocess.run(["doveconf", "-c", file, *options, "-a"], capture_output=True)
    if done.returncode:
        raise RefusedError(os.fsdecode(done.stderr).strip().rpartition("\n")[2])
    return _parse(os.fsdecode(done.stdout))


def _parse(dump: str) -> dict[Filters, Values]:
    blocks: dict[Filters, Values] = defaultdict(dict)
    sections: list[str] = []
    for line in map(str.strip, dump.split("\n")):
        name, equals, value = line.partition(" =")
        if equals:
            filters = tuple(section for section in sections if _FILTER.match(section))
            path = [section for section in sections if section not in (*filters, "plugin")]
            blocks[filters][*path, name] = value.strip().removeprefix('"').removesuffix('"')
        elif line.endswith(" {"):
            sections.append(line.removesuffix(" {"))
        elif line == "}":
            sections.pop()
    return dict(blocks)


def _covers(filters: Filters, protocol: str) -> bool:
    named = [section.removeprefix("protocol ") for section in filters if section.startswith("protocol ")]
    return all(name[1:] != protocol if name.startswith("!") else name == protocol for name in named)


def _address(filters: Filters) -> str:
    return ", ".join(section for section in filters if not section.startswith("protocol "))


def _listed(text: str, default: frozenset[str]) -> set[str]:
    """Words that start with + or - change the default, as in 2.3's sieve_extensions."""
    words = text.replace(",", " ").split()
    is_relative = not words or any(word.startswith(("+", "-")) for word in words)
    removed = {word[1:] for word in words if word.startswith("-")}
    added = {word.removeprefix("+") for word in words if not word.startswith("-")}
    return added.union(default - removed) if is_relative else added
