"""The starter model's file, which ships in the package. It holds hashed slots and their counts, and nothing else."""

from functools import cache
from pathlib import Path

import numpy as np
import zstandard

from milter_nb.model.recipe import Recipe
from milter_nb.model.starter import Starter
from milter_nb.modelfile import encoding

SHIPPED = Path(__file__).with_name("starter.counts")


def for_recipe(recipe: Recipe) -> Starter | None:
    return _read(SHIPPED) if recipe.starter else None


def encode(starter: Starter) -> bytes:
    gaps = np.diff(starter.slots, prepend=0).astype("<u4")  # they compress far better than the slots would
    return zstandard.compress(b"".join(encoding.encode("", [gaps, starter.counts.astype("<f4")])), 19)


@cache
def _read(path: Path) -> Starter:
    gaps, counts = encoding.decode(zstandard.decompress(path.read_bytes())).arrays()
    return Starter(gaps.cumsum(dtype=np.intp), counts)
