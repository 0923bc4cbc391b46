"""The daemon's one process that talks to the store, so that scanning never waits for it."""

import logging
import time
from typing import NoReturn

from milter_nb.config.settings import Settings
from milter_nb.errors import MilterNBError, printable
from milter_nb.store import model_file, published
from milter_nb.store.database import NoStoreError, connect
from milter_nb.store.model_file import UnusableModelError
from milter_nb.training import upkeep

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
_RETRY_SECONDS = 2.0


def keep(settings: Settings) -> NoReturn:
    mirror, reported = published.Mirror(settings.state_dir), ""
    while True:
        try:
            if settings.store.url:
                _follow(settings, mirror)
            upkeep.repair_if_needed(settings)
            reported = ""
        except (NoStoreError, UnusableModelError):
            mirror.drop()
        except (MilterNBError, OSError) as error:
            if str(error) != reported:
                log.warning("the daemon cannot update the model itself: %s", printable(reported := str(error)))
        time.sleep(_RETRY_SECONDS)


def _follow(settings: Settings, mirror: published.Mirror) -> NoReturn:
    with connect(settings, "read") as database:
        while True:
            facts = model_file.installed(settings.state_dir)
            if database.newest_model() not in (None, facts if isinstance(facts, str) else facts.id):
                mirror.install(database)
            time.sleep(_POLL_SECONDS)
