"""Change settings in a file, leaving every other byte of it alone."""

import json
import os
import stat
from pathlib import Path

import yaml

from milter_nb import files
from milter_nb.config import load
from milter_nb.errors import MilterNBError


def write_thresholds(file: Path, thresholds: dict[str, float]) -> None:
    file = file.resolve()
    try:
        text = file.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise MilterNBError(f"{file}: only a UTF-8 file can be updated; save it as UTF-8") from None
    for name, value in thresholds.items():
        text = _set(text, load.compose(text, file), ["thresholds", name], value)
    load.parse(text.encode(), file)
    before = file.stat()
    with files.replacing(file, stat.S_IMODE(before.st_mode)) as stream:
        if os.geteuid() == 0:
            os.fchown(stream.fileno(), before.st_uid, before.st_gid)
        stream.write(text.encode())


def _set(text: str, node: yaml.Node | None, keys: list[str], value: float) -> str:
    """`text` with the value at the path `keys` under `node` set."""
    newline = "\r\n" if "\r\n" in text else "\n"
    if node is None:  # the file is empty, or all comments
        return (text + newline if text else "") + _block(keys, value, 0, newline)
    start, end = node.start_mark.index, node.end_mark.index
    if not isinstance(node, yaml.MappingNode):  # the old value, or nothing after a colon
        space = " " if start == end else ""
        return text[:start] + space + _flow(keys, value) + text[end:]
    for name, child in node.value:
        if name.value == keys[0]:
            return _set(text, child, keys[1:], value)
    if node.flow_style:
        inside = text.index("{", start) + 1
        entry, comma = _flow(keys, value)[1:-1], ", " if node.value else ""
        return text[:inside] + entry + comma + text[inside:]
    first_key = node.value[0][0].start_mark
    if first_key.column == 0:  # a new section goes last, and a new key first in its section
        head = text[:end] if text[:end].endswith("\n") else text[:end] + newline
        return head + _block(keys, value, 0, newline) + text[end:]
    line_start = text.rfind("\n", 0, first_key.index) + 1
    return text[:line_start] + _block(keys, value, first_key.column, newline) + text[line_start:]


def _flow(keys: list[str], value: object) -> str:
    return json.dumps(_nested(keys, value))


def _block(keys: list[str], value: float, indent: int, newline: str) -> str:
    return "".join(" " * indent + line + newline for line in yaml.safe_dump(_nested(keys, value)).splitlines())


def _nested(keys: list[str], value: object) -> object:
    return {keys[0]: _nested(keys[1:], value)} if keys else value
