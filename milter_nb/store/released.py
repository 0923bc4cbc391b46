"""The tables of each released format, exactly as they were. Nothing here is ever edited."""

from milter_nb.store.tables import Table, table

FORMAT_1: dict[str, Table] = {
    "lessons": table(
        "identity", identity=bytes, spam=int, category=str, account=str, received=float, learned=float, pending=int,
        counted=int, weight=float, kind=int, kind_weight=float, held_out=float,
    ),
    "extracts": table("identity", identity=bytes, data=bytes),
    "votes": table(
        "identity account", identity=bytes, account=str, folder=str, spam=int, category=str, firm=int, cast_at=float,
    ),
    "forgotten": table("identity account", identity=bytes, account=str),
    "copies": table(
        "account folder validity uid", account=str, folder=str, validity=int, uid=int, identity=bytes, arrived=float,
        verdict=int, keyword=int, spam_side=int, waiting=int, gone=float,
    ),
    "models": table("position", position=int, id=str, data=bytes),
    "personal": table("name", name=str, id=str, data=bytes),
    "changed_accounts": table("account", account=str),
    "notes": table("name", name=str, value=str),
}  # fmt: skip

FORMAT_2: dict[str, Table] = {
    "lessons": table(
        "identity", identity=bytes, spam=int, category=str, account=str, folder=str, deliberate=int, state=int,
        defended=int, received=float, learned=float, pending=int,
        counted=int, weight=float, kind=int, kind_weight=float, held_out=float, doubted=int,
    ),
    "extracts": table("identity", identity=bytes, data=bytes),
    "votes": table(
        "identity account", identity=bytes, account=str, folder=str, spam=int, category=str, cast_at=float,
        act=str, acted_at=float, sender=int,
    ),
    "forgotten": table("identity account", identity=bytes, account=str),
    "folders": table(
        "account folder", account=str, folder=str, validity=int, spam_side=int, next_uid=int, size=int, modseq=int,
    ),
    "copies": table(
        "account folder validity uid", account=str, folder=str, validity=int, uid=int, identity=bytes,
        arrived=float, keyword=int, spam_side=int, waiting=int, gone=float,
    ),
    "sent": table(
        "message address account", account=str, message=int, address=int, domain=int, sent_at=float, acted_at=float,
    ),
    "models": table("position", position=int, id=str, data=bytes),
    "personal": table("name", name=str, id=str, data=bytes),
    "changed_accounts": table("account", account=str),
    "notes": table("name", name=str, value=str),
}  # fmt: skip

FORMATS = {1: FORMAT_1, 2: FORMAT_2}
