"""200,000 messages over 100 sessions at once, while models are being swapped."""

import time
from concurrent.futures import ThreadPoolExecutor

from bench import corpora
from tests.support.mail import newsletter
from tests.support.processes import memory
from tests.support.site import Site

MESSAGES, SESSIONS, EACH_SESSION, LONGEST_SECONDS = 200_000, 100, 20, 1200


def main(folder):
    mails = corpora.heaviest(folder)
    with Site(milter={"workers": "auto"}) as site, ThreadPoolExecutor(SESSIONS) as pool:
        site.learn(**corpora.sides(mails))
        site.serve()
        began, samples = time.monotonic(), []

        def session(first):
            assert time.monotonic() < began + LONGEST_SECONDS
            with site.client() as client:
                answers = [client.send(mails[(first + n) % len(mails)].raw).headers for n in range(EACH_SESSION)]
            return [headers["X-Milter-NB"] for headers in answers if "X-Spam-Status" in headers]

        jobs, workers = [pool.submit(session, first) for first in range(0, MESSAGES, EACH_SESSION)], site.workers()
        while not jobs[-1].done():
            site.execute("learn", "--spam", site.folder([newsletter(len(samples))]), check=True)
            samples.append(max(memory(pid, "RssAnon") for pid in workers))
            time.sleep(1)
        models = [model for job in jobs for model in job.result()]
        print(
            f"{len(models):,} of {MESSAGES:,} scored, by {len(set(models))} models, in {time.monotonic() - began:.0f} s"
        )
        print(
            "a worker's own memory at each fifth:",
            *(f"{samples[len(samples) * n // 5 - 1]:.0f} MB" for n in range(1, 6)),
        )
