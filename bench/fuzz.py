"""Coverage-guided fuzzing of the mail reader: python -m bench.fuzz SEED_FOLDER -max_total_time=300

It needs `pip install atheris`, and adds what it finds to SEED_FOLDER.
"""

import sys

import atheris

with atheris.instrument_imports(include=["milter_nb"]):
    from milter_nb.mail import features
    from milter_nb.mail.extract import Extract, Reader
    from milter_nb.training.preparing import Skipped, prepare


def one(raw):
    for form in (raw, b"Content-Type: text/html\n\n" + raw):
        extract = Reader().extract(form)
        assert Extract.unpack(extract.pack()) == extract
        assert features.rich([extract]).sizes.all()
        prepared = prepare(Reader(), form)
        assert not (isinstance(prepared, Skipped) and prepared.reason.startswith("unreadable")), prepared


if __name__ == "__main__":
    atheris.Setup(sys.argv, one)
    atheris.Fuzz()
