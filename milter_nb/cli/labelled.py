"""The --spam, --ham and --category options, which several commands share."""

from argparse import Namespace

from milter_nb.config.settings import Settings
from milter_nb.errors import MilterNBError
from milter_nb.training.local import LabelledPath


def labelled_paths(options: Namespace, settings: Settings) -> list[LabelledPath]:
    found = [LabelledPath(path, spam=True) for path in options.spam]
    found += [LabelledPath(path, spam=False) for path in options.ham]
    for pair in options.category:
        name, _, path = pair.partition("=")
        if name not in settings.categories or not path:
            raise MilterNBError(f"--category {pair}: write NAME=PATH, with a name under `categories` in the settings")
        found.append(LabelledPath(path, settings.categories[name].counts_as == "spam", name))
    return found
