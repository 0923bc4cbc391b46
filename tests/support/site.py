import io
import json
import subprocess
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import NamedTuple

from milter_nb.cli.main import main
from milter_nb.config import load
from milter_nb.daemon.client import Client
from milter_nb.demo import sample
from tests.support.processes import Scratch, children, eventually

EXECUTABLE = Path(sys.executable).with_name("milter-nb")
SPAM, HAM = sample.spam(9000), sample.ham(9000)


class Result(NamedTuple):
    status: int
    out: str
    err: str


class Site(Scratch):
    """One installation, driven through its command line."""

    #: Nothing listens there, so that no test can ask the system's.
    name_server = "127.0.0.1:9"

    def __init__(self, **settings):
        super().__init__()
        self.config, self.state = self.dir / "config.yaml", self.dir / "state"
        self.model = self.state / "model" / "site"
        self.options = {"state_dir": str(self.state), "milter": {"socket": f"unix:{self.dir}/sock", "workers": 1}}
        self.options["dns"] = {"servers": [self.name_server]}
        self.command = [EXECUTABLE, "--config", self.config]
        self.configure(**settings)

    def configure(self, **settings):
        for name, value in settings.items():
            self.options[name] = self.options.get(name, {}) | value if isinstance(value, dict) else value
        self.config.write_text(json.dumps(self.options, ensure_ascii=False))

    @property
    def settings(self):
        return load.load(self.config)

    def attempt(self, *argv):
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
            try:
                status = main(["--config", str(self.config), *map(str, argv)])
            except SystemExit as stop:
                status = stop.code
        return Result(status, out.getvalue(), err.getvalue())

    def run(self, *argv):
        result = self.attempt(*argv)
        assert result.status == 0, result
        return result.out

    def execute(self, *argv, **options):
        """In a process of its own."""
        return subprocess.run([*self.command, *map(str, argv)], capture_output=True, text=True, **options)

    def json(self, *argv):
        return json.loads(self.run(*argv, "--json"))

    def folder(self, messages):
        folder = Path(tempfile.mkdtemp(dir=self.dir))
        folder.chmod(0o755)
        for number, raw in enumerate(messages):
            (folder / f"{number:06}.eml").write_bytes(raw)
        return folder

    def learn(self, *argv, spam=(), ham=()):
        return self.run("learn", "--spam", self.folder(spam), "--ham", self.folder(ham), *argv)

    def teach(self, **labelled):
        """One message, named by itself, which makes it a deliberate lesson."""
        ((label, raw),) = labelled.items()
        return self.run("learn", f"--{label}", self.folder([raw]) / "000000.eml")

    def train_on_sample(self, count=60):
        self.learn(spam=map(sample.spam, range(count)), ham=map(sample.ham, range(count)))
        return self

    def classify(self, messages, *argv):
        return [json.loads(line) for line in self.run("classify", "--json", self.folder(messages), *argv).splitlines()]

    def scores(self, messages, *argv):
        return [row["score"] for row in self.classify(messages, *argv)]

    def verdict(self, raw, *argv):
        return self.classify([raw], *argv)[0]["verdict"]

    def label(self, raw):
        """What it is learned as, if anything."""
        return self.explain(raw)["label"]

    def explain(self, raw, *argv):
        return self.json("explain", self.folder([raw]), *argv)

    @property
    def lessons(self):
        return self.json("status")["lessons"]

    def serve(self, **options):
        self.daemon = self.spawn(*self.command, "serve", **options)
        eventually(self._answers)
        return self.daemon

    def _answers(self):
        assert self.daemon.poll() is None, self.log
        with suppress(OSError), self.client():
            return True

    def workers(self):
        """Of the daemon's children, those that run libmilter's threads."""
        return [pid for pid in children(self.daemon.pid) if len(list(Path(f"/proc/{pid}/task").iterdir())) > 3]

    def client(self, **options):
        return Client(self.settings.milter.socket, **options)

    def send(self, raw, *envelope, **options):
        with self.client(**options) as client:
            return client.send(raw, *envelope)
