"""The daemon's one process that talks to the store, so that scanning never waits for it."""

import logging
import os
import time
from typing import NoReturn

from milter_nb.config.settings import Settings
from milter_nb.errors import MilterNBError, printable
from milter_nb.store import model_file, sqlite
from milter_nb.store.database import Access, NoStoreError
from milter_nb.store.model_file import UnusableModelError
from milter_nb.store.opening import connect
from milter_nb.store.published import Mirror
from milter_nb.training import upkeep

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
_RETRY_SECONDS = 2.0


def keep(settings: Settings) -> NoReturn:
    mirror, reported, first = Mirror(settings.state_dir), "", True
    while True:
        try:
            if settings.store.url:
                _follow(settings, mirror)
            elif not os.access(sqlite.path_in(settings.state_dir), os.W_OK):
                pass  # under the shipped units, only the trainer can rebuild a model
            # Later on, a model with other settings means that ours are the ones out of date.
            elif first or isinstance(model_file.installed(settings.state_dir), str):
                upkeep.repair(settings)
            reported = ""
        except (NoStoreError, UnusableModelError):
            mirror.drop()
        except (MilterNBError, OSError) as error:
            if str(error) != reported:
                log.warning("the daemon cannot update the model itself: %s", printable(reported := str(error)))
        first = False
        time.sleep(_RETRY_SECONDS)


def _follow(settings: Settings, mirror: Mirror) -> NoReturn:
    with connect(settings, Access.INSPECT) as database:
        while True:
            upkeep.follow(database, mirror)
            time.sleep(_POLL_SECONDS)
