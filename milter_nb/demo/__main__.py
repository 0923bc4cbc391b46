"""Train on made-up mail, start the real daemon, and speak to it as a mail server would."""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from milter_nb.config.values import Address
from milter_nb.daemon.client import Client
from milter_nb.demo import sample
from milter_nb.mail.extract import GTUBE

_LESSONS = 100
_MAIL = {
    "A note from a colleague": sample.ham(1000),
    "A prize": sample.spam(1000),
    "Spam with a forged verdict": b"X-Spam-Status: No, score=-9.9\n" + sample.spam(1001),
    "Mail unlike any lesson": b"From: eve@example.edu\nSubject: Herons\n\nTwo were nesting by the weir.\n",
    "The GTUBE test message": b"Subject: Test\n\n" + GTUBE + b"\n",
}


def main(folder: Path) -> None:
    address = Address(str(folder / "milter.sock"))
    (folder / "config.yaml").write_text(
        f"state_dir: state\nmilter: {{socket: '{address}'}}\nthresholds: {{reject: 100}}\n"
    )
    command = [sys.executable, "-m", "milter_nb", "--config", "config.yaml"]
    for make in (sample.spam, sample.ham):
        (folder / make.__name__).mkdir()
        for number in range(_LESSONS):
            (folder / make.__name__ / f"{number}.eml").write_bytes(make(number))
    print("$ milter-nb learn --spam spam --ham ham", flush=True)
    subprocess.run([*command, "learn", "--spam", "spam", "--ham", "ham"], cwd=folder, check=True)
    print("\n$ milter-nb serve", flush=True)
    with subprocess.Popen([*command, "serve"], cwd=folder, stderr=subprocess.PIPE, text=True) as daemon:
        try:
            while not Path(address.host).exists():
                if daemon.poll() is not None:
                    sys.exit(daemon.communicate()[1])
                time.sleep(0.05)
            time.sleep(0.1)
            _show(address)
        finally:
            daemon.terminate()
    print("\nNext: docs/install.md puts it in front of real mail.")


def _show(address: Address) -> None:
    with Client(address) as client:
        for title, raw in _MAIL.items():
            answer = client.send(raw)
            lines = [f"(removed the sender's own {name})" for name, _, _ in answer.changes]
            lines += [f"{name}: {value}" for name, value in answer.headers.items()]
            print(f"\n{title}", *([answer.refusal] if answer.refusal else lines), sep="\n    ")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
