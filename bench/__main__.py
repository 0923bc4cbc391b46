"""usage: python -m bench CORPORA [NAME...]"""

import sys
from importlib import import_module
from pathlib import Path

from tests.support.dns import NameServer
from tests.support.site import Site

NAMES = (
    "today",
    "starter",
    "careless",
    "misfiled",
    "accuracy",
    "curve",
    "tuning",
    "padding",
    "options",
    "parsing",
    "extremes",
    "speed",
    "latency",
    "proof",
    "history",
    "scale",
    "long_lessons",
    "mailbox",
    "soak",
    "cluster",
)

if len(sys.argv) < 2 or not Path(sys.argv[1]).is_dir() or not set(sys.argv[2:]) <= set(NAMES):
    sys.exit(f"{__doc__}\nCORPORA is a folder of corpora. The names are {', '.join(NAMES)}.")
sys.stdout.reconfigure(line_buffering=True)
with NameServer() as names:
    Site.name_server = names.address
    for name in sys.argv[2:] or NAMES:
        print(f"\n== {name}")
        import_module(f"bench.{name}").main(Path(sys.argv[1]))
