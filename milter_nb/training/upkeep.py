"""Keep a host's model files in line with the store, when no training run does."""

import logging
import time
from pathlib import Path
from typing import NoReturn

from milter_nb.config.settings import Settings
from milter_nb.errors import MilterNBError, printable
from milter_nb.modelfile.encoding import UnusableModelError
from milter_nb.store import backup, export
from milter_nb.store.database import Access, NoStoreError
from milter_nb.store.lessons import Counted, Lessons
from milter_nb.store.models import SiteCounts
from milter_nb.store.opening import connect
from milter_nb.training.compiling import Compiler, Progress

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
_RETRY_SECONDS = 2.0


def restore(settings: Settings, file: Path, progress: Progress) -> Counted:
    """Replace the store with a backup, and the model with it."""
    backup.restore(settings, file)
    with connect(settings, Access.WRITE) as database:
        Compiler(settings, progress).publish(database)
        return Lessons(database).counts()


def follow(settings: Settings) -> NoReturn:
    """Copy each model that any host publishes in a shared store. This needs only the right to read the models."""
    counts, reported = SiteCounts(), ""
    while True:
        try:
            with connect(settings, Access.INSPECT) as database:
                while True:
                    export.write_correspondents(database, settings.state_dir)
                    if not export.is_up_to_date(database, settings.state_dir):
                        export.write_model_files(database, counts, settings.state_dir)
                    reported = ""
                    time.sleep(_POLL_SECONDS)
        except (NoStoreError, UnusableModelError):
            counts.drop()
        except (MilterNBError, OSError) as error:
            if str(error) != reported:
                reported = str(error)
                log.warning("the daemon cannot fetch new models: %s", printable(reported))
        time.sleep(_RETRY_SECONDS)
