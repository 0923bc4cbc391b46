"""What the starter and its model-written mail are worth on a site's first day, on good mail that the starter has not seen.

Half of the senders of real commercial mail, and a quarter of the model-written mail, are kept out of the starter. The
site has learned 400 good messages of `today`. The good mail that it is tried on comes from new, well-run senders.
"""

from collections import defaultdict
from pathlib import Path
from random import Random
from zlib import crc32

import numpy as np

from milter_nb.config.settings import Settings
from milter_nb.mail.extract import Reader
from milter_nb.mail.origin import Origin
from milter_nb.model.full_fit import Background, fit_all
from milter_nb.model.lesson import Lesson
from milter_nb.modelfile.live import Models
from milter_nb.policy.verdict import Envelope
from milter_nb.scan import Reading, Scanner
from milter_nb.sources import local
from milter_nb.starter.building import Mail, build

WRITTEN, LEARNED = Path(__file__).parents[1] / "starter/written", 400
read = Reader().extract


def indexed(corpus):
    rows = map(str.split, (corpus / "index").read_text().splitlines())
    return [(path.partition("/")[0], Mail(label == "spam", read((corpus / path).read_bytes()))) for label, path in rows]


def well_run(extract):
    origin = Origin("192.0.2.1", "mx.new.example", "mx.new.example", "", "a@new.example", "new.example")
    return extract._replace(origin=origin, headers=b"to: user@example.test")


def main(folder):
    archives, tried, written = defaultdict(list), defaultdict(list), []
    for name, mail in indexed(folder / "starter"):
        is_kept_out = name == "commercial" and crc32(mail.extract.source().sender.encode()) % 2
        (tried["real parcel notices and offers"] if is_kept_out else archives[name]).append(mail)
    for source in local.sources([str(WRITTEN)]):
        for number, found in enumerate(local.read(source)):
            kind = Path(source.path).stem.partition("-")[0]
            (written if number % 4 else tried[kind]).append(Mail(False, read(found.raw)))
    today = [mail for _, mail in indexed(folder / "today")]
    ham = [mail.extract for mail in today if not mail.spam][:LEARNED]
    lessons = [Lesson(Random(number).randbytes(16), False, None, number) for number in range(LEARNED)]
    for name, mail in (("public mail alone", archives), ("with model-written mail", archives | {"written": written})):
        settings = Settings()
        fit, _ = fit_all(settings.recipe, lessons, lambda some: [ham[x.date] for x in some], Background(build(mail)))
        scanner = Scanner(settings, Models(fit.model(), lambda _: None))

        def tagged(extracts, scanner=scanner):
            return np.array(
                [each.verdict.is_spam for each in scanner.judge([Reading(e, Envelope()) for e in extracts])]
            )

        print(
            f"{name}: {1 - tagged([each.extract for each in today[2 * LEARNED :] if each.spam]).mean():.1%} of spam missed"
        )
        for kind, mails in tried.items():
            print(f"  {kind}: {tagged([well_run(each.extract) for each in mails]).sum()} of {len(mails)} tagged")
