"""Read the settings file. Every problem is reported at once, with its line, key and fix."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import yaml

from milter_nb.config.settings import SYSTEM_STATE, Limits, Settings
from milter_nb.errors import MilterNBError, printable

SYSTEM_FILE = Path("/etc/milter-nb/config.yaml")
MAX_BYTES = 8 << 20
_MAX_VALUES = 1_000_000  # aliases can make a small file stand for a vast one
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_SECRET_KEYS = ("store.url", "token_command")
_FIXES_FOR_SLIPS = {
    b"\t": "indent with spaces, not tabs",
    "\N{NO-BREAK SPACE}".encode(): "replace the no-break spaces with plain ones",
    b"```": "remove the lines of backticks",
    b"*.": "put quotes around an entry that starts with *, as in '*.example.org'",
    b"*@": "put quotes around an entry that starts with *, as in '*@example.org'",
}
#: Stands for a value whose problem has been reported.
_BAD = object()


def find(option: str | None) -> Path | None:
    """The file to read, or None for the built-in defaults."""
    if chosen := option or os.environ.get("MILTER_NB_CONFIG"):
        return Path(chosen)
    return SYSTEM_FILE if os.path.lexists(SYSTEM_FILE) else None


def load(file: Path | None) -> Settings:
    if file is None:
        return parse(b"", Path())
    try:
        with file.open("rb") as stream:
            return parse(stream.read(MAX_BYTES + 1), file)
    except OSError as error:
        raise MilterNBError(f"{file}: {error.strerror}; check --config and MILTER_NB_CONFIG") from None


def parse(content: bytes, file: Path) -> Settings:
    parser = _Parser(file)
    settings: Settings = parser.section(Settings, compose(content, file), "", {"state_dir": _default_state(file)})
    if parser.problems:
        raise MilterNBError("\n".join(parser.problems))
    return settings


def compose(content: bytes | str, file: Path) -> yaml.Node | None:
    if len(content) > MAX_BYTES:
        raise MilterNBError(f"{file}: larger than {MAX_BYTES >> 20} MB; put long lists of users in users_file")
    try:
        # The C loader recurses without a limit, and no settings nest this deep.
        loader = _LOADER if len(content) < 10_000 else yaml.SafeLoader
        node: yaml.Node | None = yaml.compose(content, loader)
    except yaml.MarkedYAMLError as error:
        # Not the error's own text, which quotes the line: that may hold a password.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        text = content.encode() if isinstance(content, str) else content
        near = b"".join(text.splitlines()[max(0, line - 2) : line])
        fixes = [fix for sign, fix in _FIXES_FOR_SLIPS.items() if sign in near]
        fix = fixes[0] if fixes else "check the indentation, and quote odd values"
        raise MilterNBError(f"{file}:{line}: not valid YAML ({error.problem}); {fix}") from None
    except (yaml.YAMLError, RecursionError):
        raise MilterNBError(f"{file}: not YAML text; save it as UTF-8") from None
    return node


def _default_state(file: Path) -> Path:
    """The system's settings go with the system's state, even for a user who then may not use it.

    Otherwise `learn` would report success into a private store that no daemon reads.
    """
    if os.geteuid() == 0 or os.access(SYSTEM_STATE, os.R_OK) or file.resolve() == SYSTEM_FILE.resolve():
        return SYSTEM_STATE
    return Path(os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share"), "milter-nb")


def _is_null(node: yaml.Node | None) -> bool:
    return node is None or node.tag == "tag:yaml.org,2002:null"


class _Parser:
    def __init__(self, file: Path) -> None:
        self.file = file
        self.problems: list[str] = []
        self.values = 0
        self.site_limits: dict[str, Any] = {}

    def report(self, node: yaml.Node | None, problem: str) -> object:
        line = f":{node.start_mark.line + 1}" if node else ""
        self.problems.append(printable(f"{self.file}{line}: {problem}"))
        return _BAD

    def read(self, kind: Any, node: yaml.Node, key: str) -> Any:
        """The value of `node`, read as the type annotation `kind` in settings.py asks."""
        self.values += 1
        if self.values > _MAX_VALUES:
            raise MilterNBError(f"{self.file}: more than {_MAX_VALUES} values; check its YAML aliases")
        origin, inner = get_origin(kind), get_args(kind)
        if type(None) in inner:
            return None if _is_null(node) else self.read(inner[0], node, key)
        if origin is Annotated:
            return self.scalar(inner[1], node, key)
        if origin in (tuple, frozenset):
            items = node.value if isinstance(node, yaml.SequenceNode) else [] if _is_null(node) else [node]
            found = [self.read(inner[0], item, f"{key}[{index}]") for index, item in enumerate(items)]
            return origin(item for item in found if item is not _BAD)
        if origin is Mapping:
            pairs = [
                (self.read(inner[0], name, f"{key} key"), self.read(inner[1], value, f"{key}.{name.value}"))
                for name, value in self.entries(node, key)
            ]
            return {name: value for name, value in pairs if name is not _BAD and value is not _BAD}
        return self.section(kind, node, key, self.site_limits if kind is Limits else {})

    def scalar(self, parse_value: Any, node: yaml.Node, key: str) -> Any:
        if not isinstance(node, yaml.ScalarNode):
            return self.report(node, f"{key} must be a single value; put it in quotes if it has brackets")
        if _is_null(node):
            return self.report(node, f"{key} has no value; give one, or remove the key")
        try:
            value = parse_value(node.value)
        except ValueError as error:
            shown = "" if key.endswith(_SECRET_KEYS) else f" ({node.value[:60]})"
            return self.report(node, f"{key}{shown} {error}")
        return self.file.absolute().parent / value if isinstance(value, Path) else value

    def entries(self, node: yaml.Node | None, key: str) -> list[tuple[yaml.Node, yaml.Node]]:
        if node is None or _is_null(node):
            return []
        if not isinstance(node, yaml.MappingNode):
            self.report(node, f"{key or 'the file'} must hold `key: value` lines, with a space after each colon")
            return []
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for name, value in node.value:
            if name.tag == "tag:yaml.org,2002:merge":
                refers_to_itself = value.start_mark.index <= node.start_mark.index < value.end_mark.index
                if not refers_to_itself:
                    merged |= {pair[0].value: pair for pair in self.entries(value, key)}
            elif not isinstance(name, yaml.ScalarNode):
                self.report(name, f"{key or 'the file'} has a key that is not a word; quote it")
            elif first := own.get(name.value):
                where = f"{key}.{name.value}".lstrip(".")
                self.report(name, f"{where} is a duplicate of line {first[0].start_mark.line + 1}; keep one")
            else:
                own[name.value] = (name, value)
        return list((merged | own).values())

    def section(self, kind: Any, node: yaml.Node | None, key: str, defaults: dict[str, Any]) -> Any:
        found, prefix = dict(defaults), f"{key}." if key else ""
        # The site's thresholds are read before the recipients', which fall back on them.
        for name, value in sorted(self.entries(node, key), key=lambda pair: pair[0].value == "recipients"):
            if name.value == "recipients":
                self.site_limits = {k: found[k] for k in Limits._fields if found.get(k, _BAD) is not _BAD}
            if name.value in kind._fields:
                found[name.value] = self.read(kind.__annotations__[name.value], value, prefix + name.value)
            else:
                self.report(name, f"{prefix}{name.value} is not a setting; {_suggestion(name.value, kind)}")
        for name in kind._fields:
            if name not in found and name not in kind._field_defaults:
                found[name] = self.report(node, f"{prefix}{name} is missing; add it")
        good = {name: value for name, value in found.items() if value is not _BAD}
        if any(name not in good and name not in kind._field_defaults for name in kind._fields):
            return _BAD
        section = kind(**good)
        for problem in section.problems() if hasattr(section, "problems") else ():
            if not any(name in problem for name in found.keys() - good.keys()):  # or it would only follow from that
                self.report(node, problem.replace("$", key))
        return section


def _suggestion(name: str, kind: Any) -> str:
    from difflib import get_close_matches

    if near := get_close_matches(name.lower(), kind._fields, 1):
        return f"did you mean {near[0]}?"
    for section, inner in Settings.__annotations__.items():
        if name in getattr(inner, "_fields", ()):
            return f"did you mean {section}.{name}?"
    return f"the keys here are {', '.join(kind._fields)}"
