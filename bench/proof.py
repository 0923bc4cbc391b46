"""What proving a sender costs the daemon, in the ordinary case and under strain."""

import time
from concurrent.futures import ThreadPoolExecutor

from bench import clocks, corpora
from tests.support.dns import NameServer, signed
from tests.support.mail import attachment, message, multipart, part, spam_from, text_of
from tests.support.processes import children, memory
from tests.support.site import Site

SENT = 500


def from_domain(raw, domain):
    raw = raw.replace(b"From: ", b"From: jo@%s\nX-From: " % domain.encode(), 1)
    return signed(raw, domain, canonicalize=(b"relaxed", b"relaxed"), include_headers=[b"from", b"subject"])


def cpu(site, messages):
    before = clocks.server_cpu(site)
    marks = [site.send(raw).headers["X-Milter-NB"] for raw in messages]
    return 1000 * (clocks.server_cpu(site) - before) / len(messages), sum(m.endswith("; allowed sender") for m in marks)


def main(_folder):
    plain, domains = spam_from("x"), [f"firm{number}.example" for number in range(2 * SENT)]
    forms = {"plain": plain, "HTML": corpora.modern(corpora.Mail(True, plain), 0).raw}
    with NameServer() as names, Site(dns={"servers": [names.address]}, thresholds={"tag": -99}) as site:
        site.configure(milter={"allowed_senders": [*domains, "friend.example", "silent.example"]})
        site.train_on_sample().serve()
        friend = from_domain(plain, "friend.example")
        site.send(friend)
        for number, (form, raw) in enumerate(forms.items()):
            messages = [from_domain(raw, domain) for domain in domains[number::2]]
            without, _ = cpu(site, [each.replace(b"From: jo@firm", b"From: jo@other") for each in messages])
            for keys in ("new", "cached"):
                spent, proven = cpu(site, messages)
                print(f"{form}, {keys} keys: {spent - without:.2f} ms of CPU a check; {proven} of {SENT} proven")
        large = message(multipart(part(text_of(plain)), attachment("a.bin", bytes(7_000_000))))
        for count, raw in ((100, plain), (60, large)):
            silent = from_domain(raw, "silent.example")
            with ThreadPoolExecutor(count) as pool:
                waiting = [pool.submit(site.send, silent) for _ in range(count)]
                time.sleep(1.5)
                began, mark = time.perf_counter(), site.send(friend).headers["X-Milter-NB"]
                took, (worker,) = time.perf_counter() - began, site.workers()
                processes = len(children(site.daemon.pid)) + len(children(worker))
                scored = sum("X-Spam-Status" in each.result().headers for each in waiting)
            print(
                f"{count} sessions of {len(silent) / 1e6:.1f} MB wait for silent DNS: {scored} scored, {processes} worker, "
                f"peak {memory(worker, 'VmHWM'):.0f} MB; a friend is '{mark.partition('; ')[2]}' in {1000 * took:.0f} ms"
            )
