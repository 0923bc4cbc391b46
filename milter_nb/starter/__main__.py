"""python -m milter_nb.starter"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from milter_nb.errors import MilterNBError, printable
from milter_nb.mail.extract import Reader
from milter_nb.modelfile import starter
from milter_nb.sources import local
from milter_nb.starter.building import SENDERS, Mail, build


class _Given(NamedTuple):
    archive: str
    spam: bool
    path: str


def main() -> None:
    parser = argparse.ArgumentParser("python -m milter_nb.starter", description="Build a starter model.")
    parser.add_argument("output", metavar="OUTPUT", type=Path)
    for side in ("spam", "ham"):
        parser.add_argument(
            f"--{side}", metavar="PATH", nargs="+", action="append", default=[], help="one archive, as `learn` takes it"
        )
    parser.add_argument(
        "--index", type=Path, help="lines of `spam PATH` and `ham PATH`, where each first folder is one archive"
    )
    options = parser.parse_args()
    reader, archives = Reader(), defaultdict(list)
    for archive, spam, path in _given(options):
        for source in local.sources([path]):
            for found in local.read(source):
                if isinstance(found, local.Message):
                    archives[archive].append(Mail(spam, reader.extract(found.raw)))
                elif found.is_failure:
                    raise MilterNBError(str(found))
    built = build(archives)
    if not built.counts.any(1).all():
        raise MilterNBError(f"too little to go on; give both spam and ham, each from {SENDERS} senders or more")
    size = options.output.write_bytes(starter.encode(built))
    print(f"wrote {len(built.slots)} features of {sum(map(len, archives.values()))} messages, in {size} bytes")


def _given(options: argparse.Namespace) -> Iterator[_Given]:
    for spam, archives in ((True, options.spam), (False, options.ham)):
        yield from (_Given(paths[0], spam, path) for paths in archives for path in paths)
    lines = options.index.read_text("utf-8-sig").splitlines() if options.index else []
    for number, line in enumerate(lines, 1):
        match line.strip().split(maxsplit=1):
            case ["spam" | "ham" as label, path]:
                yield _Given(Path(path).parts[0], label == "spam", str(options.index.parent / path))
            case [_, *_]:
                raise MilterNBError(f"{options.index}:{number}: write `spam PATH` or `ham PATH`")


if __name__ == "__main__":
    try:
        main()
    except (MilterNBError, OSError) as error:
        sys.exit(f"milter-nb: {printable(str(error))}")
