"""Bring the published model up to the stored lessons.

Lessons are committed before they are compiled, the model is committed before
its file is replaced, and each step can tell that it is due. So whatever stops
a run, the old model keeps serving and the next run finishes the job.
"""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import groupby

import numpy as np

from milter_nb.config.settings import Settings
from milter_nb.mail.features import BATCH, SLOT_BITS
from milter_nb.model import methods, scale
from milter_nb.model.bayes import Indexes
from milter_nb.model.fit import Fit
from milter_nb.model.full_fit import Background
from milter_nb.model.lesson import HeldOut, Lesson, Taught
from milter_nb.model.order import in_order, steps
from milter_nb.model.personal import CONTRAST, PersonalFitter
from milter_nb.model.recipe import Facts
from milter_nb.modelfile import folder, starter
from milter_nb.modelfile.encoding import UnusableModelError
from milter_nb.store import export, models
from milter_nb.store.database import Database
from milter_nb.store.due import Due, Part
from milter_nb.store.lessons import Lessons
from milter_nb.store.votes import Votes
from milter_nb.training import bursts, correspondents, labels, recording, retention

#: Given a title and a total if one is known, it gives a function to call with each number of messages done.
Progress = Callable[[str, int | None], AbstractContextManager[Callable[[int], object]]]

_ALWAYS_RECOMPILE = 2000  # fewer lessons compile in a blink
_PATCH_SHARE = 0.01  # so few lessons can go on top of the model as they come, without the order telling
# A full compile follows once the patches add up to this share, or to as many as a host should fetch when it starts.
_DRIFT_SHARE, _MAX_DRIFT = 0.05, 2000
_OVERFLOW = 1.05  # of `max_lessons`, so that a full store is not recompiled for every new lesson
_DORMANT_SECONDS = 60 * 86400  # long enough for a monthly newsletter to be kept twice


def no_progress(_title: str, _total: int | None) -> AbstractContextManager[Callable[[int], object]]:
    return nullcontext(lambda _: None)


class Compiler:
    def __init__(self, settings: Settings, progress: Progress = no_progress) -> None:
        self.settings, self.recipe, self.progress = settings, settings.recipe, progress
        self.method, self.counts = methods.of(self.recipe), models.SiteCounts()

    def publish(self, database: Database) -> int:
        """Returns how many waiting messages have become lessons."""
        try:
            with database.lock():
                with database.transaction():
                    settled = Lessons(database).settle(time.time() - self.settings.training.settle_time)
                    settled += recording.confirm_kept(database, time.time())
                    recording.defend_senders(database)
                    bursts.weigh(database)
                    Lessons(database).dismiss_waiting()
                    if not self.recipe.personal:
                        Due(database).clear(Part.PERSONAL)
                    correspondents.publish(database)
                export.write_correspondents(database, self.settings.state_dir)
                self._publish(database)
        except BaseException:
            self.counts.drop()  # it may hold counts that were never committed
            raise
        return settled

    def _publish(self, database: Database) -> None:
        store, due = Lessons(database), Due(database)
        pending = store.pending()
        has_changed = bool(pending) or due.has(Part.PERSONAL)
        if not (has_changed or due.has(Part.SITE)) and self._is_installed(database):
            return
        count, limit = store.counts().total, self.settings.training.max_lessons
        if not count and database.newest_model() is None:
            return  # a store made afresh must not put an empty model in the place of a working one
        may_patch = not due.has(Part.SITE) and count >= _ALWAYS_RECOMPILE and len(pending) <= _PATCH_SHARE * count
        if fit := self._published(database) if may_patch else None:
            if has_changed:
                self._patch(database, fit, pending)
            export.write_model_files(database, self.counts, self.settings.state_dir)
        # After the patch is live: a correction must not wait for a long compile.
        if not fit or due.has(Part.SITE) or (limit and count > _OVERFLOW * limit):
            self._recompile(database)
            export.write_model_files(database, self.counts, self.settings.state_dir)

    def _is_installed(self, database: Database) -> bool:
        facts = folder.installed(self.settings.state_dir).facts
        return facts is not None and facts.recipe == self.recipe and facts.id == database.newest_model()

    def _published(self, database: Database) -> Fit | None:
        try:
            fit = self.counts.catch_up(database)
        except UnusableModelError:
            return None
        return fit if fit.recipe == self.recipe else None

    def _patch(self, database: Database, fit: Fit, pending: list[bytes]) -> None:
        store, is_changed = Lessons(database), np.zeros(1 << SLOT_BITS, bool)
        earlier, taught = store.taught(pending), []
        for start in range(0, len(earlier), BATCH):
            batch = earlier[start : start + BATCH]
            is_changed[fit.take_back(batch, store.extracts(batch))] = True
        was_doubted = {(lesson.identity, lesson.spam) for lesson in earlier if lesson.doubted}
        lessons = in_order(store.find(pending))
        # The defended are taught in a step of their own, so that they answer what has just been learned.
        for _, group in groupby(lessons, key=lambda lesson: lesson.defended):
            for step in steps(list(group), fit.facts.ham + fit.facts.spam):
                found = fit.unreviewed(step, store.extracts(step))
                if self.method.doubted_among:
                    found = found._replace(doubted=np.array([_stays_in_doubt(each, was_doubted) for each in step]))
                taught += fit.teach(found)
                is_changed[found.features.slots] = True
        fit.facts = facts = fit.facts._replace(drift=fit.facts.drift + max(1, len(pending)))
        needs_doubting = self.method.doubted_among and any(map(partial(_is_contradicted, facts), lessons, taught))
        with database.transaction():
            if needs_doubting or facts.drift > min(_MAX_DRIFT, _DRIFT_SHARE * (facts.ham + facts.spam)):
                Due(database).mark(Part.SITE)
            store.record(taught)
            self._save(database, fit, is_changed.nonzero()[0])

    def _recompile(self, database: Database) -> None:
        store, due = Lessons(database), Due(database)
        is_same_recipe = self._is_installed(database) or self._published(database) is not None
        self.counts.drop()
        with database.transaction():
            if not is_same_recipe:
                models.clear_personal(database)
                due.mark_accounts(Votes(database).accounts())
                for name, spam in self.recipe.categories:
                    store.count_category_as(name, spam)
            store.remove(store.dormant(time.time() - _DORMANT_SECONDS))
            lessons = store.all()
            if surplus := retention.surplus(lessons, self.settings.training.max_lessons):
                store.remove(surplus)
                lessons = store.all()
            correspondents.drop_needless_complaints(database)
            background = Background(starter.for_recipe(self.recipe), models.correspondents(database))
            with self.progress("compiling", len(lessons)) as advance:
                fit, taught = self.method.fit_all(self.recipe, lessons, store.extracts, background, advance)
            store.record(taught)
            due.clear(Part.SITE)
            self._save(database, fit, None)

    def _save(self, database: Database, fit: Fit, changed: Indexes | None) -> None:
        store, due = Lessons(database), Due(database)
        if self.recipe.personal:
            fitter = PersonalFitter(store.extracts, store.typical(CONTRAST))
            for account in due.accounts():
                own = personal_lessons(store, account)
                models.save_personal(database, account, fitter.adjustment(own) if own else None)
        due.clear(Part.PERSONAL)
        fit.facts = fit.facts._replace(corrections=int(database.note("corrections") or 0))
        self.counts.save(database, fit, changed)


def personal_lessons(store: Lessons, account: str) -> list[HeldOut]:
    """Labelled as the account voted."""
    return [
        HeldOut(Lesson(vote.identity, bool(vote.spam), vote.category, date, account), held_out)
        for vote, date, held_out, site_disagrees in store.holdings(account)
        if labels.counts_personally(vote, site_disagrees)
    ]


def _stays_in_doubt(lesson: Lesson, was_doubted: set[tuple[bytes, int]]) -> bool:
    """Only a full compile can clear a lesson, or say whether a guess is typical of its class."""
    return lesson.may_be_doubted and bool(lesson.guessed or (lesson.identity, lesson.spam) in was_doubted)


def _is_contradicted(facts: Facts, lesson: Lesson, taught: Taught) -> bool:
    """Whether the model was firmly against a presumed lesson that it has just been taught."""
    if not lesson.may_be_doubted or taught.doubted:
        return False
    score = scale.points(taught.held_out - facts.text_point)
    return score < -scale.TAG if lesson.spam else score >= scale.TAG
