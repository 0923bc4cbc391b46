"""Bring the published model up to the stored lessons.

Lessons are committed before they are compiled, the model is committed before
its file is replaced, and each step can tell that it is due. So whatever stops
a run, the old model keeps serving and the next run finishes the job.
"""

from collections.abc import Callable, Sequence

import numpy as np

from milter_nb.config.settings import Settings
from milter_nb.mail.extract import Extract
from milter_nb.mail.features import BATCH
from milter_nb.model import fairness
from milter_nb.model.bayes import Indexes
from milter_nb.model.compiled import featurize
from milter_nb.model.fit import Fit, fit_all, in_order, is_small_change, needs_recompile, steps
from milter_nb.model.lesson import Lesson
from milter_nb.model.personal import Tailor
from milter_nb.store import model_file, published
from milter_nb.store.database import Database
from milter_nb.store.lessons import Lessons
from milter_nb.store.model_file import UnusableModelError
from milter_nb.training import retention


class Publisher:
    def __init__(self, settings: Settings, progress: Callable[[int], object] = lambda _: None) -> None:
        self.settings, self.recipe, self.progress = settings, settings.recipe, progress
        self.mirror = published.Mirror(settings.state_dir)

    def publish(self, database: Database) -> None:
        try:
            with database.turn():
                self._publish(database, Lessons(database))
        except BaseException:
            self.mirror.drop()  # it may hold counts that were never committed
            raise

    def _publish(self, database: Database, store: Lessons) -> None:
        pending, forced = store.pending(), bool(database.note("recompile"))
        changed = bool(pending or (self.recipe.personal and store.changed_accounts()))
        if not (changed or forced) and self._is_installed(database):
            return
        limit, count = self.settings.training.max_lessons, sum(store.counts().values())
        if not count and database.newest_model() is None:
            return  # a store made afresh must not put an empty model in the place of a working one
        fit = None if forced or not is_small_change(len(pending), count) else self._published(database)
        if fit:
            if changed:
                self._patch(database, store, fit, pending)
            self.mirror.install(database)
        # After the patch is live: a correction must not wait for a long compile.
        if not fit or needs_recompile(fit.facts) or (limit and count > 1.05 * limit):
            self._recompile(database, store)
            self.mirror.install(database)

    def _is_installed(self, database: Database) -> bool:
        facts = model_file.installed(self.settings.state_dir)
        return not isinstance(facts, str) and (facts.recipe, facts.id) == (
            self.recipe,
            database.newest_model(),
        )

    def _published(self, database: Database) -> Fit | None:
        try:
            fit = self.mirror.catch_up(database)
        except UnusableModelError:
            return None
        return fit if fit.recipe == self.recipe else None

    def _patch(self, database: Database, store: Lessons, fit: Fit, pending: list[Lesson]) -> None:
        earlier = store.taught([lesson.identity for lesson in pending])
        for start in range(0, len(earlier), BATCH):
            fit.take_back(earlier[start : start + BATCH], store.extracts(earlier[start : start + BATCH]))
        taught, slots = [], [np.zeros(0, np.intp)]
        for step in steps(in_order(pending), fit.facts.ham + fit.facts.spam):
            extracts = store.extracts(step)
            taught += fit.teach(step, extracts)
            slots.append(featurize(self.recipe, extracts).slots)
        fit.facts = fit.facts._replace(drift=fit.facts.drift + max(1, len(pending)))
        with database.transaction():
            store.record(taught)
            self._save(database, store, fit, np.concatenate(slots))

    def _recompile(self, database: Database, store: Lessons) -> None:
        def load(lessons: Sequence[Lesson]) -> list[Extract]:
            self.progress(len(lessons))
            return store.extracts(lessons)

        self.mirror.drop()
        with database.transaction():
            if database.note("recipe") != repr(self.recipe):
                database.set_note("recipe", repr(self.recipe))
                published.clear_personal(database)
                store.touch(store.accounts())
                for name, spam in self.recipe.categories:
                    store.count_category_as(name, spam)
            lessons = store.all()
            if surplus := retention.surplus(lessons, self.settings.training.max_lessons):
                store.remove(surplus)
                lessons = store.all()
            admitted = fairness.admitted(lessons, store.extracts)
            fit, taught = fit_all(self.recipe, admitted, load)
            store.record(taught, [lesson.identity for lesson in set(lessons).difference(admitted)])
            database.set_note("recompile", "")
            self._save(database, store, fit, None)

    def _save(self, database: Database, store: Lessons, fit: Fit, changed: Indexes | None) -> None:
        if self.recipe.personal:
            tailor = Tailor(store.extracts)
            for account in store.changed_accounts():
                lessons, site = store.of_account(account)
                published.save_personal(database, account, tailor.adjustment(lessons, site) if lessons else None)
        store.untouch()
        fit.facts = fit.facts._replace(corrections=int(database.note("corrections") or 0))
        self.mirror.save(database, fit, changed)
