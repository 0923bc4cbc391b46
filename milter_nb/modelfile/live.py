"""The models in `state_dir`, followed as they are replaced."""

import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from milter_nb.model import methods
from milter_nb.model.compiled import Model
from milter_nb.model.correspondents import Correspondents, Hasher
from milter_nb.model.personal import Adjustment
from milter_nb.model.reputation import CompiledReputation
from milter_nb.modelfile import encoding, folder
from milter_nb.modelfile.encoding import UnusableModelError

log = logging.getLogger(__name__)


class Models(NamedTuple):
    """All that scoring needs."""

    site: Model | None
    #: Gives an account's adjustment, if it has one.
    personal: Callable[[str], Adjustment | None]
    #: Why the site's file is not in use, if it is not.
    trouble: str = ""
    correspondents: Correspondents = Correspondents()


class LiveModels:
    def __init__(self, state_dir: Path) -> None:
        self.state_dir, self._path = state_dir, folder.site_path(state_dir)
        self.current = Models(None, self._personal)
        self._seen: folder.Fingerprint | None = None
        self._mapped_inode: int | None = None
        self._correspondents_path = folder.correspondents_path(state_dir)
        self._correspondents_seen: folder.Fingerprint | None = None
        self.refresh()

    def refresh(self) -> bool:
        """Take up changed files, and say if the site's model was one. A bad file leaves the old one in use."""
        self._refresh_correspondents()
        seen = folder.fingerprint(self._path)
        if seen == self._seen:
            return False
        self._seen = seen
        try:
            contents = folder.read(self._path)
            facts = contents.facts()
            *tables, established, keys, counts = contents.arrays()
            site = methods.of(facts.recipe).model(facts, tables, CompiledReputation(keys, counts), established)
            self.current = self.current._replace(site=site, trouble="")
            self._mapped_inode = seen.inode
        except UnusableModelError as error:
            is_spoilt = seen.inode == self._mapped_inode  # it was overwritten in place, under our mapping
            self.current = self.current._replace(site=None if is_spoilt else self.current.site, trouble=str(error))
        return True

    def _refresh_correspondents(self) -> None:
        seen = folder.fingerprint(self._correspondents_path)
        if seen == self._correspondents_seen:
            return
        self._correspondents_seen = seen
        try:
            self.current = self.current._replace(
                correspondents=decode_correspondents(self._correspondents_path.read_bytes())
            )
        except FileNotFoundError:
            self.current = self.current._replace(correspondents=Correspondents())
        except (OSError, UnusableModelError):
            log.warning("the correspondents cannot be read; `milter-nb learn` writes them again")

    def _personal(self, account: str) -> Adjustment | None:
        """Read afresh each time: that takes microseconds, and memory does not grow with the users."""
        path = folder.personal_folder(self.state_dir) / folder.personal_name(account)
        try:
            return decode_adjustment(path.read_bytes())
        except FileNotFoundError:
            return None
        except (OSError, UnusableModelError):
            log.warning("personal model %s cannot be read, so the site's is used", path.name)
            return None


def encode_adjustment(adjustment: Adjustment) -> bytes:
    return b"".join(encoding.encode(json.dumps(adjustment.ignored), [adjustment.slots, adjustment.ratios]))


def decode_adjustment(data: bytes) -> Adjustment:
    contents = encoding.decode(data)
    slots, ratios = contents.arrays()
    low, high = json.loads(contents.note)
    return Adjustment(slots, ratios, (low, high))


def encode_correspondents(correspondents: Correspondents) -> bytes:
    return b"".join(encoding.encode(correspondents.hasher.key.hex(), [correspondents.hashes]))


def decode_correspondents(data: bytes) -> Correspondents:
    contents = encoding.decode(data)
    return Correspondents(Hasher(bytes.fromhex(contents.note)), *contents.arrays())
