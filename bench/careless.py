"""Accuracy when the lessons come from careless people, beside bogofilter trained on the same folders.

Five people share a site. Their mailboxes start with 1,000 messages that an earlier filter and their own habits sorted.
Then, each day, 200 messages pass through the daemon into Dovecot, `train` runs, the people do what they do, and `train`
runs again. The habits are made up.
"""

import time
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime
from multiprocessing import get_context
from random import Random
from typing import NamedTuple

from bench import accuracy, corpora
from bench.peers import Bogofilter
from tests.support.dovecot import Dovecot
from tests.support.site import Site

DAY, OLD_FILTER_CATCHES, JUNK = 200, 0.85, "Rubbish"
SEEDS, CLIENT = (1, 2, 3), "client.example.org"


class Habits(NamedTuple):
    """The share of such mail that goes to each folder. The rest stays where it was delivered."""

    missed_spam: dict
    tagged_ham: dict
    ham: dict


PEOPLE = {
    "tidy": Habits({JUNK: 1}, {"INBOX": 1}, {"Archive": 0.5}),
    "deleter": Habits({"Trash": 1}, {"INBOX": 0.5}, {"Trash": 0.3}),
    "hoarder": Habits({JUNK: 0.2}, {}, {}),
    "filer": Habits({JUNK: 0.7}, {"Projects": 1}, {"Projects": 0.9}),
    "hurried": Habits({JUNK: 0.3, "Trash": 0.4}, {"INBOX": 0.3}, {"Trash": 0.2, JUNK: 0.02}),
}


class Delivery(NamedTuple):
    mail: corpora.Mail
    owner: str
    luck: float
    old_filter_tags: bool

    def ends_in(self, tagged):
        habits, luck = PEOPLE[self.owner], self.luck
        if self.mail.spam:
            moves = {} if tagged else habits.missed_spam
        else:
            moves = habits.tagged_ham if tagged else habits.ham
        for folder, share in moves.items():
            if (luck := luck - share) < 0:
                return folder
        return JUNK if tagged else "INBOX"


def story(mails, seed, warm_up=accuracy.WARM_UP):
    """The mail that is there at the start, and that of each day."""
    chance = Random(seed)
    deliveries = [
        Delivery(mail, chance.choice(list(PEOPLE)), chance.random(), mail.spam and chance.random() < OLD_FILTER_CATCHES)
        for mail in mails
    ]
    starts = range(warm_up, len(mails), DAY)
    return deliveries[:warm_up], [deliveries[start : start + DAY] for start in starts]


def with_bogofilter(old, days):
    def learn(deliveries, tags):
        places = [(each.ends_in(tagged), each.mail.raw) for each, tagged in zip(deliveries, tags, strict=True)]
        peer.learn(**corpora.sides([corpora.Mail(place == JUNK, raw) for place, raw in places if place != "Trash"]))

    scores = []
    with Bogofilter() as peer:
        learn(old, [each.old_filter_tags for each in old])
        for day in days:
            scores += peer.scores([each.mail.raw for each in day])
            learn(day, [score >= Bogofilter.CUTOFF for score in scores[-len(day) :]])
    return scores


def with_milter_nb(old, days, deliver=None):
    """The scores are `classify`'s, which are not rounded; or the daemon's, if `deliver` gives it the mail."""

    def put(delivery, folder, flags, day, headers=""):
        when = datetime.fromtimestamp(first_day + 86400 * day + 3600 * delivery.luck)
        raw = headers.encode() + delivery.mail.raw.replace(b"\0", b"")  # which IMAP cannot carry
        reply = users[delivery.owner].imap.append(folder, raw, flags, when)
        return int(reply.partition(b"]")[0].split()[-1])  # its UID

    scores, first_day = [], time.time() - 86400 * (len(days) + 30)
    with Dovecot() as server, Site() as site:
        users = {name: server.user(name) for name in PEOPLE}
        for user in users.values():
            user.put("Archive")
            user.put("Projects")
        for each in old:
            put(each, each.ends_in(each.old_filter_tags), () if each.old_filter_tags else ["\\Seen"], 0)
        site.configure(imap={"accounts": [user.account for user in users.values()]})
        site.run("train")
        site.serve()
        for number, day in enumerate(days, 1):
            scores += [] if deliver else site.scores([each.mail.raw for each in day])
            delivered = []
            for each in day:
                added = deliver(site, each.mail.raw) if deliver else site.send(each.mail.raw, name=CLIENT).headers
                scores += [float(added.get("X-Spam-Score", 0))] if deliver else []
                folder = JUNK if "X-Spam-Flag" in added else "INBOX"
                headers = "".join(f"{name}: {value}\n" for name, value in added.items())
                delivered.append((each, folder, put(each, folder, (), number, headers)))
            site.run("train")
            for each, folder, uid in delivered:
                imap, target = users[each.owner].imap, each.ends_in(folder == JUNK)
                if folder == "INBOX" or target != folder:
                    imap.select_folder(folder)
                    imap.add_flags([uid], ["\\Seen"])
                if target != folder:
                    imap.move([uid], target)
            site.run("train")
    return scores


def one_run(replay, mails, seed):
    return accuracy.split(replay(*story(mails, seed)), mails[accuracy.WARM_UP :])


def main(folder):
    everything, results = corpora.load(folder), []
    with ProcessPoolExecutor(mp_context=get_context("fork")) as pool:
        for replay in (with_milter_nb, with_bogofilter):
            runs = {
                name: [pool.submit(one_run, replay, mails, seed) for seed in SEEDS]
                for name, mails in everything.items()
            }
            results.append({name: [run.result() for run in own] for name, own in runs.items()})
    accuracy.compare(*results)
