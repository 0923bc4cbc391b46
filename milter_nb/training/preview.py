"""The models for a command that only reads, such as `classify`.

They are the live ones if those fit the settings. Otherwise they are made in
memory from the store, so that trying out a setting changes nothing.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from milter_nb.config.settings import Settings
from milter_nb.modelfile.live import LiveModels, Models
from milter_nb.store.database import NoStoreError, StoreError


@contextmanager
def models_for(settings: Settings, warn: Callable[[str], None]) -> Iterator[Models]:
    models = LiveModels(settings.state_dir).current
    with ExitStack() as stack:
        if settings.store.url or models.site is None or models.site.facts.recipe != settings.recipe:
            from milter_nb.training import in_memory  # here, since most runs need none of the store

            try:
                models = stack.enter_context(in_memory.from_store(settings, models, warn))
            except NoStoreError:
                pass
            except StoreError as error:
                if models.site is None:
                    raise
                warn(f"this host's model may be out of date: {error}")
        yield models
