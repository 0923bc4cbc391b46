"""Score every file under CORPORA/mime, and compare the text with mail-parser's expected parses (NAME.json)."""

import json

from milter_nb.mail import html
from milter_nb.mail.content import TEXT_BYTES
from milter_nb.mail.extract import Reader
from milter_nb.mail.text import visible
from tests.support.site import Site


def expected_words(parse):
    """The words of the parts that it says are displayed."""
    words = []
    for index in parse["html_body"]:
        ((kind, text),) = parse["parts"][index]["body"].items()
        if kind in ("Text", "Html"):
            words += visible(html.render(text).text if kind == "Html" else text, TEXT_BYTES).split()
    return words


def main(folder):
    files = [path for path in sorted(folder.glob("mime/**/*")) if path.is_file() and path.suffix != ".json"]
    if not files:
        return
    with Site() as site:
        print(f"{len(site.train_on_sample().run('classify', *files).splitlines())} results for {len(files)} files")
    parses = {path: path.with_suffix(".json") for path in files if path.with_suffix(".json").exists()}
    agreeing = 0
    for path, parse in parses.items():
        ours = Reader().extract(path.read_bytes()).text
        missing = [word for word in expected_words(json.loads(parse.read_text())) if word not in ours]
        agreeing += not missing
        if missing:
            print(f"{path.relative_to(folder)} lacks {missing[:6]}")
    print(f"{agreeing} of {len(parses)} have every word of the expected text")
