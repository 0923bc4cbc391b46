import os
import re
import socket
import threading
from pathlib import Path

import psycopg
import pytest

from milter_nb.store.database import Access
from milter_nb.store.opening import connect
from tests.support.mail import newsletter
from tests.support.postgres import PgBouncer, Postgres
from tests.support.processes import eventually
from tests.support.site import SPAM, Site


def test_daemons_follow_the_database_with_a_read_only_role_and_outlive_it(start):
    server = start(Postgres())
    name, personal = server.new_database(), {"enabled": True}
    trainer = start(Site(store={"url": server.url(name)}, personal=personal)).train_on_sample()
    server.sql('CREATE ROLE "milter-nb" LOGIN')
    (grant,) = re.findall(r"GRANT .*;", (Path(__file__).parents[2] / "docs/postgresql.md").read_text())
    server.sql(grant, name)
    hosts = [start(Site(store={"url": server.url(name, "milter-nb")}, personal=personal)) for _ in range(2)]

    def agree(raw):
        expected = f"score={trainer.scores([raw], '--recipient=ada')[0]:.1f} "
        return all(expected in host.send(raw).headers.get("X-Spam-Status", "") for host in hosts)

    for host in hosts:
        host.serve()
    eventually(lambda: agree(SPAM))
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        server.sql("SELECT * FROM extracts", name, "milter-nb")

    server.crash()
    hosts[0].stop()
    hosts[0].serve()
    assert agree(SPAM)
    assert "check store.url" in trainer.attempt("learn", "--spam", trainer.folder([SPAM])).err

    server.start()
    trainer.learn("--account", "ada", spam=map(newsletter, range(9)))
    eventually(lambda: agree(newsletter(99)))


def test_a_database_password_is_never_repeated(site):
    for url in ("postgresql://ada:hunter2@127.0.0.1:1/db", "postgresql://ada:hunter2%zz@127.0.0.1:1/db"):
        site.configure(store={"url": url})
        told = site.attempt("learn").err + site.run("status")
        assert "store.url" in told
        assert "hunter2" not in told


def test_a_host_without_a_daemon_scores_with_the_newest_model(start, postgres):
    store = {"url": postgres.url(postgres.new_database())}
    trainer, other = start(Site(store=store)).train_on_sample(), start(Site(store=store))
    assert other.verdict(newsletter(1)) == "ham"

    trainer.learn(spam=[newsletter(1)])

    assert other.scores([newsletter(1)]) == trainer.scores([newsletter(1)])


def test_only_one_writer_holds_the_lock_behind_a_pooler(start, postgres):
    pooler = start(PgBouncer(postgres))
    site = start(Site(store={"url": pooler.url(postgres.new_database())})).train_on_sample()
    entered = threading.Event()

    def second_writer():
        with connect(site.settings, Access.WRITE) as database, database.lock():
            entered.set()

    with connect(site.settings, Access.WRITE) as database, database.lock():
        threading.Thread(target=second_writer, daemon=True).start()
        assert not entered.wait(1)
    assert entered.wait(20)
    assert site.verdict(SPAM) == "spam"
    assert site.teach(spam=SPAM).startswith("learned 1")


def test_the_documented_url_trusts_the_systems_authorities_and_a_silent_server_times_out(site, start, monkeypatch):
    server = start(Postgres(tls=True))
    site.configure(store={"url": f"{server.url(server.new_database())}?sslmode=verify-full"})
    assert "certificate" in site.attempt("learn").err

    monkeypatch.setenv("SSL_CERT_FILE", str(server.dir / "ca.pem"))
    with (
        connect(site.settings, Access.CREATE) as database,
        socket.socket(fileno=os.dup(database.connection.fileno())) as line,
    ):
        assert 0 < line.getsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT) < 30_000
