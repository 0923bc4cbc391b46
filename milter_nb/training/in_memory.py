"""Models made from the store without writing to it, or to any file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial

from milter_nb.config.settings import Settings
from milter_nb.model import methods
from milter_nb.model.correspondents import Correspondents
from milter_nb.model.full_fit import Background
from milter_nb.model.personal import CONTRAST, Adjustment, PersonalFitter
from milter_nb.modelfile import folder, live, starter
from milter_nb.modelfile.encoding import UnusableModelError
from milter_nb.modelfile.live import Models
from milter_nb.store import models
from milter_nb.store.database import Access, Database
from milter_nb.store.lessons import Lessons
from milter_nb.store.opening import connect
from milter_nb.training.compiling import personal_lessons


@contextmanager
def from_store(settings: Settings, on_disk: Models, warn: Callable[[str], None]) -> Iterator[Models]:
    """The store's published models if they fit the settings, and else ones compiled from its lessons."""
    with connect(settings, Access.INSPECT) as database:
        on_disk = on_disk._replace(correspondents=models.correspondents(database))
        if published := _published(settings, database, on_disk):
            yield published._replace(correspondents=on_disk.correspondents)
            return
    with connect(settings, Access.READ) as database, database.transaction():
        store = Lessons(database)
        if not store.counts().total:
            yield on_disk
            return
        warn("the live model does not fit these settings, so one is compiled for this command; `learn` updates it")
        yield _compiled(settings, store, on_disk.correspondents)


def _published(settings: Settings, database: Database, on_disk: Models) -> Models | None:
    if on_disk.site and on_disk.site.facts.id == database.newest_model():
        return on_disk if on_disk.site.facts.recipe == settings.recipe else None
    with suppress(UnusableModelError):
        fit = models.SiteCounts().catch_up(database)
        if fit.recipe == settings.recipe:
            return Models(fit.model(), cache(partial(_stored_adjustment, database)))
    return None


def _stored_adjustment(database: Database, account: str) -> Adjustment | None:
    data = models.personal_data(database, folder.personal_name(account))
    return live.decode_adjustment(data) if data else None


def _compiled(settings: Settings, store: Lessons, known: Correspondents) -> Models:
    counts_as = dict(settings.recipe.categories)
    lessons = [lesson._replace(spam=counts_as.get(lesson.category or "", lesson.spam)) for lesson in store.all()]
    background = Background(starter.for_recipe(settings.recipe), known)
    fit, _ = methods.of(settings.recipe).fit_all(settings.recipe, lessons, store.extracts, background)
    fitter = PersonalFitter(store.extracts, store.typical(CONTRAST))

    @cache
    def adjustment(account: str) -> Adjustment | None:
        own = personal_lessons(store, account)
        return fitter.adjustment(own) if own else None

    return Models(fit.model(), adjustment, correspondents=known)
