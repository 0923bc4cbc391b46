"""Keep this host's model file usable without being asked."""

from contextlib import suppress

from milter_nb.config.settings import Settings
from milter_nb.store import model_file
from milter_nb.store.database import NoStoreError, connect


def repair_if_needed(settings: Settings) -> None:
    """Rebuild a missing, damaged or outdated model. Raises StoreError if the store is out of reach."""
    facts = model_file.installed(settings.state_dir)
    if isinstance(facts, str) or facts.recipe != settings.recipe:
        with suppress(NoStoreError), connect(settings, "write") as database:
            from milter_nb.training.publisher import Publisher

            Publisher(settings).publish(database)
