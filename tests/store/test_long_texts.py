from milter_nb.store import long_texts
from milter_nb.store.database import Access
from milter_nb.store.lessons import Lessons
from milter_nb.store.opening import connect
from tests.support.mail import message


def digest(day):
    words = " ".join(f"w{day}x{number}" for number in range(6000))
    return f"Date: {day} Jan 2026 10:00:00 +0000\n".encode() + message(f"First {words} last")


def test_old_long_lessons_are_shortened_and_none_is_lost(new_site, monkeypatch):
    monkeypatch.setattr(long_texts, "ROOM_BYTES", 400_000)
    site = new_site()
    for days in (range(1, 5), range(5, 8), range(8, 21)):
        site.learn(ham=map(digest, days))
        with connect(site.settings, Access.READ) as database:
            store = Lessons(database)
            texts = [extract.text for extract in store.extracts(sorted(store.all(), key=lambda each: each.date))]
        is_whole = [len(text) > 9000 for text in texts]

        assert (len(texts), all(is_whole), is_whole[-1]) == (days[-1], days[-1] < 8, True)
        assert is_whole == sorted(is_whole)
        assert sum(len(text) for text in texts if len(text) > 9000) <= long_texts.ROOM_BYTES
        assert all(text.startswith(b"First ") and text.endswith(b" last") for text in texts)
