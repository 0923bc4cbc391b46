import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from milter_nb.demo import sample
from tests.support.processes import UnavailableError, children, eventually, free_port, is_running, need_root
from tests.support.site import HAM, SPAM, Site


def flagged(site):
    with suppress(OSError):
        return site.send(SPAM, timeout=2).headers.get("X-Spam-Flag") == "YES"


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stuck"])
def test_a_dead_or_stuck_worker_is_replaced(site, blow):
    site.train_on_sample().serve()
    (worker,) = site.workers()

    os.kill(worker, blow)

    eventually(lambda: flagged(site), 30)
    assert worker not in children(site.daemon.pid)


def test_no_child_outlives_a_killed_supervisor(site):
    site.serve()
    pids = children(site.daemon.pid)

    site.daemon.kill()

    eventually(lambda: not any(map(is_running, pids)))
    site.serve()
    assert site.send(HAM).headers


def test_a_reload_drops_no_message_and_bad_settings_leave_the_old(site):
    site.train_on_sample().serve()
    with site.client() as client:
        client.begin(SPAM)
        site.configure(thresholds={"tag": 77})
        os.killpg(site.daemon.pid, signal.SIGHUP)
        eventually(lambda: "required=77.0" in site.send(HAM).headers["X-Spam-Status"])
        assert "X-Spam-Status" in client.finish().headers

        site.config.write_text("thresholds: {tag: lots}")
        site.daemon.send_signal(signal.SIGHUP)
        eventually(lambda: "the old settings stay in force" in site.log)
        assert "required=77.0" in client.send(HAM).headers["X-Spam-Status"]


@pytest.mark.parametrize("tcp", [False, True])
def test_stopping_finishes_the_message_in_flight(site, tcp):
    site.configure(milter={"workers": 2} | ({"socket": f"inet:127.0.0.1:{free_port()}"} if tcp else {}))
    site.train_on_sample().serve()
    with site.client() as client, site.client():
        client.begin(SPAM)
        site.daemon.terminate()
        with pytest.raises(subprocess.TimeoutExpired):
            site.daemon.wait(1.5)
        assert client.finish().headers["X-Spam-Flag"] == "YES"
        assert site.daemon.wait(20) == 0


def test_systemd_hears_of_readiness_and_health(site):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(site.dir / "notify"))
        systemd.settimeout(20)
        site.serve(env=os.environ | {"NOTIFY_SOCKET": str(site.dir / "notify")})

        assert [systemd.recv(99), systemd.recv(99)] == [b"READY=1", b"WATCHDOG=1"]


def flip_a_byte(path):
    with path.open("r+b") as stream:
        stream.seek(1 << 20)
        stream.write(b"\x7f")


@pytest.mark.parametrize("damage", [Path.unlink, flip_a_byte, lambda path: path.write_bytes(b"")])
def test_mail_flows_past_a_damaged_model_which_learn_rebuilds(site, damage):
    site.train_on_sample()
    site.serve()
    assert flagged(site)

    damage(site.model)

    assert site.send(HAM).refusal is None
    assert "the model is damaged" in site.log or "there is no model" in site.log
    site.run("learn")
    assert site.json("status")["problems"] == []
    assert flagged(site)


def test_a_learner_killed_at_any_moment_loses_nothing(new_site):
    site, reference = new_site().train_on_sample(), new_site()
    folders = ["--spam", site.folder(map(sample.spam, range(1200))), "--ham", site.folder(map(sample.ham, range(1200)))]
    reference.run("learn", *folders)
    site.serve()

    for step in range(2, 200):
        with suppress(subprocess.TimeoutExpired):
            if site.execute("learn", *folders, timeout=step * 0.04).returncode == 0:
                break
        assert flagged(site)

    assert step > 3
    assert site.scores([SPAM, HAM]) == reference.scores([SPAM, HAM])
    assert site.json("status")["problems"] == []


def test_two_learners_and_a_backup_at_once(new_site):
    site, reference = new_site(), new_site().train_on_sample(400)
    jobs = [("learn", f"--{make.__name__}", site.folder(map(make, range(400)))) for make in (sample.spam, sample.ham)]

    with ThreadPoolExecutor(4) as pool:
        done = list(pool.map(lambda argv: site.execute(*argv), jobs * 2))
        done += pool.map(lambda argv: site.execute(*argv), [("backup", site.dir / "backup"), *jobs])

    assert [(one.returncode, one.stderr) for one in done if one.returncode] == []
    assert site.scores([SPAM, HAM]) == reference.scores([SPAM, HAM])


@pytest.mark.parametrize("room", [100 << 10, 8 << 20], ids=["for the store", "for the model"])
def test_a_full_disk_leaves_the_old_model_and_the_next_run_finishes(start, tmp_path, room):
    need_root("mounting a small disk")
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", tmp_path], capture_output=True).returncode:
        raise UnavailableError("this machine lets nobody mount")
    try:
        site = start(Site(state_dir=str(tmp_path))).train_on_sample()
        before, more = site.scores([SPAM]), site.folder(map(sample.spam, range(1000)))
        free = os.statvfs(tmp_path)
        (tmp_path / "filler").write_bytes(bytes(free.f_bavail * free.f_frsize - room))

        failed = site.execute("learn", "--spam", more)

        assert (failed.returncode, failed.stderr.count("\n"), "space" in failed.stderr) == (1, 1, True)
        assert site.scores([SPAM]) == before
        (tmp_path / "filler").unlink()
        site.run("learn", "--spam", more)
        assert (site.lessons["spam"], site.json("status")["problems"]) == (1000, [])
    finally:
        subprocess.run(["umount", "-l", tmp_path], check=True)


def test_a_message_that_needs_too_much_memory_costs_only_its_own_score(site):
    fault = (
        "from milter_nb.scan import Scanner; from milter_nb.cli.main import run; read = Scanner.read; "
        "Scanner.read = lambda self, raw, envelope: bytearray((b'Greedy' in raw) << 31) or read(self, raw, envelope); run()"
    )
    site.train_on_sample().command[:1] = [sys.executable, "-c", fault]
    site.serve()
    workers = site.workers()

    assert site.send(b"Subject: Greedy\n\n").headers == {"X-Milter-NB": "not scored (error)"}
    assert ("MemoryError" in site.log, flagged(site), site.workers()) == (True, True, workers)
