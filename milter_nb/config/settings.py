"""Every setting, with its default and the function that reads it.

A section is a NamedTuple. `problems` yields what is wrong between its keys,
with "$" standing for the section's own path.
"""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from milter_nb.config import values as v
from milter_nb.config.values import Address
from milter_nb.mail.networks import Network
from milter_nb.model.recipe import DEFAULT_ALPHA, Recipe

SYSTEM_STATE = Path("/var/lib/milter-nb")
MAX_CATEGORIES = 30
_EMPTY: Mapping[Any, Any] = {}

Text = Annotated[str, v.text]
AddressOrDomain = Annotated[str, v.mailbox]
Senders = frozenset[Annotated[str, v.sender]]
Networks = tuple[Annotated[Network, v.network], ...]
File = Annotated[Path, v.path]
Score = Annotated[float, v.number]


class Milter(NamedTuple):
    socket: Annotated[Address, v.socket] = Address("127.0.0.1", 8897)
    mode: Annotated[str, v.one_of("filter", "beside", "trial")] = "filter"
    socket_mode: Annotated[int, v.mode] = 0o660
    socket_group: Text | None = None
    workers: Annotated[int, v.workers] | None = None
    subject_tag: Annotated[str, v.ascii_text] | None = None
    reject_text: Annotated[str, v.ascii_text] = "Message refused as spam"
    relays: Networks = ()
    trusted_networks: Networks = ()
    blocked_networks: Networks = ()
    allowed_senders: Senders = frozenset()
    blocked_senders: Senders = frozenset()

    @property
    def is_trial(self) -> bool:
        return self.mode == "trial"

    @property
    def has_other_filter(self) -> bool:
        return self.mode != "filter"


class Limits(NamedTuple):
    """The thresholds that apply to one recipient."""

    tag: Score = 5.0
    quarantine: Score | None = None
    reject: Score | None = None

    def problems(self) -> Iterator[str]:
        steps = [(name, value) for name, value in zip(self._fields, self, strict=True) if value is not None]
        for (lower, low), (upper, high) in pairwise(steps):
            if high <= low:
                yield f"$.{upper} ({high}) must be above $.{lower} ({low}); raise it, or set it to null"


class Thresholds(NamedTuple):
    tag: Score = 5.0
    quarantine: Score | None = None
    reject: Score | None = None
    #: A key left out for a recipient takes the site's value.
    recipients: Mapping[AddressOrDomain, Limits] = _EMPTY

    @property
    def site(self) -> Limits:
        return Limits(self.tag, self.quarantine, self.reject)

    def problems(self) -> Iterator[str]:
        return self.site.problems()


class ClassWeights(NamedTuple):
    ham: Annotated[float, v.between(0.1, 100)] = 1.0
    spam: Annotated[float, v.between(0.1, 100)] = 1.0


class ModelSettings(NamedTuple):
    method: Annotated[str, v.one_of("adaptive", "textbook")] = "adaptive"
    alpha: Annotated[float, v.between(0, 1000)] | None = None
    min_lessons: Annotated[int, v.whole(1, 100_000)] = 25
    starter: Annotated[bool, v.flag] = True
    origin: Annotated[bool, v.flag] = True
    class_weights: ClassWeights = ClassWeights()
    gaussian_weight: Annotated[float, v.between(0, 10)] = 0.0

    def problems(self) -> Iterator[str]:
        if self.alpha == 0 and self.method == "adaptive":
            yield "$.alpha (0) must be above 0 with the adaptive method; raise it, or set it to null"


class Category(NamedTuple):
    counts_as: Annotated[str, v.one_of("spam", "ham")]
    folders: tuple[Text, ...] = ()


class Personal(NamedTuple):
    enabled: Annotated[bool, v.flag] = False
    delimiter: Text = "+"
    aliases: Mapping[Annotated[str, v.lower], Annotated[str, v.lower]] = _EMPTY


class Account(NamedTuple):
    host: Annotated[str, v.lower]
    user: Text
    port: Annotated[int, v.whole(1, 65535)] | None = None
    tls: Annotated[str, v.one_of("implicit", "starttls", "none")] = "implicit"
    ca_file: File | None = None
    password_file: File | None = None
    password_credential: Text | None = None
    token_command: Text | None = None
    name: Annotated[str, v.lower] | None = None
    #: With any of these, `user` is a master user who logs in as each of them.
    users: tuple[Text, ...] = ()
    users_file: File | None = None
    users_command: Text | None = None
    spam_folders: tuple[Text, ...] | None = None
    ham_folders: tuple[Text, ...] | None = None
    sent_folders: tuple[Text, ...] | None = None

    @property
    def is_master(self) -> bool:
        return bool(self.users or self.users_file or self.users_command)

    def problems(self) -> Iterator[str]:
        if sum(map(bool, (self.password_file, self.password_credential, self.token_command))) != 1:
            yield "$ needs one of password_file, password_credential and token_command; set exactly one"
        if self.tls == "none" and not v.is_loopback(self.host):
            yield "$.tls (none) would send the password in clear to another host; use implicit or starttls"
        if self.name and self.is_master:
            yield "$.name cannot stand for a list of users; remove it"
        for folder in sorted(set(self.spam_folders or ()) & set(self.ham_folders or ())):
            yield f"$ has {folder} in both spam_folders and ham_folders; remove it from one"


class Imap(NamedTuple):
    accounts: tuple[Account, ...] = ()
    connections: Annotated[int, v.whole(1, 5000)] = 16
    poll_interval: Annotated[float, v.duration] = 60.0

    def problems(self) -> Iterator[str]:
        names = set()
        for account in self.accounts:
            name = account.name or account.user.lower()
            if not account.is_master and name in names:
                yield f"$.accounts has {name} twice; remove one, or give it another `name`"
            names.add(name)


class Training(NamedTuple):
    settle_time: Annotated[float, v.duration] = 2 * 86400.0
    max_lessons: Annotated[int, v.whole(10, 10_000_000)] | None = 100_000


class HistorySettings(NamedTuple):
    enabled: Annotated[bool, v.flag] = True
    keep: Annotated[float, v.duration] = 30 * 86400.0


class Dns(NamedTuple):
    servers: tuple[Annotated[Address, v.name_server], ...] = ()


class Store(NamedTuple):
    url: Annotated[str, v.database] | None = None


class Metrics(NamedTuple):
    listen: Annotated[Address, v.listener] | None = None


class Settings(NamedTuple):
    state_dir: File = SYSTEM_STATE
    milter: Milter = Milter()
    thresholds: Thresholds = Thresholds()
    model: ModelSettings = ModelSettings()
    categories: Mapping[Annotated[str, v.category], Category] = _EMPTY
    personal: Personal = Personal()
    imap: Imap = Imap()
    training: Training = Training()
    history: HistorySettings = HistorySettings()
    dns: Dns = Dns()
    store: Store = Store()
    metrics: Metrics = Metrics()

    @property
    def recipe(self) -> Recipe:
        model = self.model
        return Recipe(
            model.method,
            DEFAULT_ALPHA[model.method] if model.alpha is None else model.alpha,
            model.class_weights.ham,
            model.class_weights.spam,
            model.gaussian_weight,
            tuple(sorted((name, kind.counts_as == "spam") for name, kind in self.categories.items())),
            self.personal.enabled,
            origin=model.origin and model.method == "adaptive",
            starter=model.starter and model.method == "adaptive",
        )

    @property
    def lessons_needed(self) -> dict[str, int]:
        """For verdicts to start. The starter stands in for the site's own spam, but not for its ham."""
        least = self.model.min_lessons
        return {"spam": 0 if self.recipe.starter else least, "ham": least}

    def problems(self) -> Iterator[str]:
        if len(self.categories) > MAX_CATEGORIES:
            yield f"categories has {len(self.categories)} names; keep at most {MAX_CATEGORIES}"
        if self.personal.enabled and self.model.method != "adaptive":
            yield "personal.enabled needs model.method: adaptive; change one of them"
