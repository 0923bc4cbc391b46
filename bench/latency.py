"""What people wait for: the delay through a real MTA, short commands, and messages of each size."""

import time
from multiprocessing import Pool

import numpy as np

from bench import clocks, corpora
from milter_nb.daemon.client import Client
from milter_nb.mail.extract import Reader
from tests.support.mail import attachment, hostile, html, message, multipart, part
from tests.support.mta import Postfix, Sendmail
from tests.support.processes import free_port, memory
from tests.support.site import SPAM, Site

SENT = 600


def smtp_times(mta, messages):
    """From MAIL to the final reply, in ms."""
    times = []
    for raw in messages:
        with mta.smtp() as smtp:
            smtp.ehlo()
            wire, began = raw.replace(b"\r", b"").replace(b"\n", b"\r\n"), time.perf_counter()
            smtp.sendmail("eve@example.test", "ada@example.test", wire)
            times.append(1000 * (time.perf_counter() - began))
        mta.collect()
    return np.array(times)


def through_mtas(site, messages):
    for kind in (Postfix, Sendmail):
        for socket in (f"unix:{site.dir}/sock", f"inet:127.0.0.1:{free_port()}"):
            site.configure(milter={"socket": socket, "socket_mode": "0666"})
            with kind() as mta:
                # The same MTA and mail, first with the daemon down, which it passes over at once.
                bare = smtp_times(mta.start(site.settings.milter.socket), messages)
                site.serve()
                added = np.percentile(smtp_times(mta, messages), [50, 99]) - np.percentile(bare, [50, 99])
                site.stop()
            print(f"{kind.__name__}, {socket[:4]}: adds {added[0]:.1f} ms at the median, {added[1]:.1f} at the 99th")


def send_all(job):
    address, messages = job
    for raw in messages:
        with Client(address, name="client.example.org") as client:
            client.send(raw)


def throughput(site, messages):
    for workers in (1, 2):
        site.configure(milter={"socket": f"unix:{site.dir}/sock", "workers": workers})
        site.serve()
        with Pool(8) as pool:
            began = time.perf_counter()
            pool.map(send_all, [(site.settings.milter.socket, messages[n::8]) for n in range(8)])
            print(f"{workers} workers: {len(messages) / (time.perf_counter() - began):.0f} HTML messages a second")
        site.stop()


def sizes(site, text):
    site.configure(milter={"workers": 1})
    site.serve()

    def timed(raw):
        with site.client() as client:
            client.begin(raw)
            began = time.perf_counter()
            assert "X-Spam-Status" in client.finish().headers
            return 1000 * (time.perf_counter() - began)

    for size in (1000, 64 << 10, 10_000_000):
        filler = (text * (size // len(text) + 1))[:size]
        forms = (
            part(filler),
            html(filler.replace(". ", ".<br>")),
            multipart(part(text[:500]), attachment("a", bytes(size * 3 // 4))),
        )
        times = [np.median([timed(message(form)) for _ in range(5)]) for form in forms]
        print(f"{size:,} bytes:" + " text {:.1f} ms, HTML {:.1f} ms, attachment {:.1f} ms".format(*times))
    print(
        f"a worker's peak beside the model: {memory(site.workers()[0], 'VmHWM') - site.model.stat().st_size / 2**20:.0f} MB"
    )
    slowest = max((timed(make()), name) for name, make in hostile("Hello").items())
    print(
        f"slowest extreme message: {slowest[0]:.0f} ms ({slowest[1]}); peak {memory(site.workers()[0], 'VmHWM'):.0f} MB"
    )


def main(folder):
    mails = corpora.heaviest(folder)
    with Site(milter={"workers": "auto"}) as site:
        site.learn(**corpora.sides(mails[::2]))
        one = site.folder([SPAM])
        for argv in (["--help"], ["status"], ["classify", one], ["explain", one]):
            print(f"{argv[0]}: {1000 * clocks.seconds(site, *argv, rounds=9):.0f} ms")
        through_mtas(site, [mail.raw for mail in mails[1::2][-SENT:]])
        throughput(site, [corpora.modern(mail, seed).raw for seed, mail in enumerate(mails[1::2][:2000])])
        sizes(site, " ".join(Reader().extract(m.raw).text.decode() for m in mails[:200]).replace("<", ""))
