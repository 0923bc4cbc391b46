import os
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from tests.support.dovecot import Dovecot
from tests.support.postgres import Postgres
from tests.support.processes import UnavailableError
from tests.support.site import Site

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A server that cannot run here skips its tests, except in CI."""
    if call.excinfo and call.excinfo.errisinstance(UnavailableError) and not os.environ.get("CI"):
        call.excinfo = pytest.CallInfo.from_call(lambda: pytest.skip(str(call.excinfo.value)), call.when).excinfo
    return (yield)


@pytest.fixture
def start():
    """Keeps a server or a site until the test ends."""
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def dovecot():
    with Dovecot() as server:
        yield server


@pytest.fixture
def ada(dovecot):
    return dovecot.user()


@pytest.fixture
def bob(dovecot):
    return dovecot.user()


@pytest.fixture(params=["sqlite", "postgres"])
def new_site(request, start):
    """Makes empty sites, once on each store."""

    def make(**options):
        if request.param == "postgres":
            server = request.getfixturevalue("postgres")
            options["store"] = {"url": server.url(server.new_database())}
        return start(Site(**options))

    return make


@pytest.fixture
def site(start):
    return start(Site())


@pytest.fixture(scope="session")
def trained():
    """Shared, so it must not be changed."""
    with Site() as site:
        yield site.train_on_sample()
