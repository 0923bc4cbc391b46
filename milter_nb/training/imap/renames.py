"""Tell a folder that was renamed from mail that was moved.

IMAP does not report a rename: one folder vanishes, and another appears. If the
two may be one folder, and only one of them is for spam, then nobody sorted the
mail that the new one holds at our first look. Each such copy is stored as
*carried*: its `side` is not its folder's, and it teaches nothing there.
"""

from collections.abc import Collection, Mapping, Sequence

from milter_nb.store.copies import Copies, FolderState, Next, Place, side_of
from milter_nb.training.imap.changes import Changes


class Renames:
    def __init__(
        self, on_server: Collection[str], earlier: Mapping[str, FolderState], changes: Sequence[Changes]
    ) -> None:
        self.on_server, self.earlier, self.changes = set(on_server), earlier, changes
        self.validities = {each.state.folder: each.state.validity for each in changes}
        self.imported = {each.state.validity for each in changes if each.is_import}

    def may_be_one(self, old: Place, new: FolderState) -> bool:
        """Many servers keep UIDVALIDITY on a rename. If another new folder has the old one's, that is its heir."""
        return self._has_vanished(old) and (old.validity == new.validity or old.validity not in self.imported)

    def record(self, copies: Copies, in_use: Collection[str], now: float) -> None:
        """Drop old folders and enter new ones in one transaction, since a later run could not connect the two."""
        dropped = {
            old.place for old in self.earlier.values() if old.folder not in in_use or self._has_vanished(old.place)
        }
        new = [each for each in self.changes if not self._was_there(each.state.folder, each.state.validity)]
        if not dropped and not new:
            return
        with copies.database.writing():
            for place in dropped:
                copies.drop_folder(place, now)
            known = dropped | copies.places_left()
            for each in new:
                copies.begin_folder(each.state)
                other_side = side_of(spam=not each.folder.spam)
                if any(old.side == other_side for old in self._former_places(each.state, known)):
                    unfetched = (each.copy(uid, b"", 0.0, flags, Next.LOOK_AGAIN) for uid, flags in each.wanted.items())
                    copies.save([copy._replace(side=other_side) for copy in unfetched])

    def _former_places(self, new: FolderState, known: Collection[Place]) -> list[Place]:
        """Where UIDVALIDITY does not tell, any folder that has just vanished may be the one."""
        possible = [old for old in known if self.may_be_one(old, new)]
        if certain := [old for old in possible if old.validity == new.validity]:
            return certain
        recent = [old for old in possible if self._was_there(old.folder, old.validity)]
        if new.folder in self.earlier:  # folders that were renumbered under their own names did not swap them
            return [old for old in recent if old.folder == new.folder or old.folder not in self.on_server]
        return recent

    def _has_vanished(self, place: Place) -> bool:
        """A folder that the settings no longer name is still there."""
        return place.folder not in self.on_server or self.validities.get(place.folder, place.validity) != place.validity

    def _was_there(self, folder: str, validity: int) -> bool:
        return folder in self.earlier and self.earlier[folder].validity == validity
