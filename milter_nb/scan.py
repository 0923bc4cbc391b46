"""Messages through mail, model and policy. The daemon and the commands all score here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from milter_nb import proof
from milter_nb.config.settings import Settings
from milter_nb.mail import headers, networks, trace
from milter_nb.mail.claims import Claims
from milter_nb.mail.extract import Extract, Reader
from milter_nb.mail.features import Features
from milter_nb.mail.origin import Client, Finding, Proof, Source
from milter_nb.mail.trace import Hop
from milter_nb.model.compiled import Model
from milter_nb.model.personal import Adjustment
from milter_nb.modelfile.live import Models
from milter_nb.policy import deciding, recipients
from milter_nb.policy.deciding import Score, Scores
from milter_nb.policy.verdict import SAFE_MOST, Envelope, Evidence, Verdict

if TYPE_CHECKING:
    from milter_nb.proof.prover import Inquiry

_PROOFS_AT_ONCE = 16  # for a command, so that it does not wait for one name server after another
_NOTHING, _BLIND = Finding(), Finding(is_blind=True)


class Reading(NamedTuple):
    """All of a message that its verdict depends on."""

    extract: Extract
    envelope: Envelope
    #: None for a lesson, which can no longer be checked, so its signature is taken at its word.
    claims: Claims | None = None


class Decision(NamedTuple):
    """A verdict, and what DNS must be asked if the answer could change it. It keeps none of the body."""

    verdict: Verdict
    inquiry: "Inquiry | None" = None
    #: The verdict for each thing that the inquiry may find, if that changes its fate.
    milder: Mapping[Finding, Verdict] = {}

    def settle(self, seconds: float = proof.SECONDS) -> Verdict:
        """The final verdict, after waiting about `seconds` at most for DNS. Any thread may call it."""
        return self.milder.get(self.inquiry.finding(seconds), self.verdict) if self.inquiry else self.verdict


@dataclass(slots=True)
class _Text:
    """What the model makes of what one message says."""

    log_odds: float
    category: str | None
    by_place: list[float]
    #: By recipient, for those who have a personal model.
    adjustments: dict[str, Adjustment]
    extract: Extract
    #: Few messages need their own.
    features: Callable[[], Features]
    #: Whether it may score 10.0, once that has come up.
    is_certain: bool | None = None


class Scanner:
    def __init__(self, settings: Settings, models: Models) -> None:
        self.settings, self.models = settings, models
        self.reader = Reader(settings.milter.subject_tag, settings.milter.relays)
        needed, site = settings.lessons_needed, models.site
        has_enough = site and site.facts.ham >= needed["ham"] and site.facts.spam >= needed["spam"]
        #: Why the model may give no verdict, if it may not.
        self.untrained = None if has_enough else "too few lessons" if site else models.trouble

    def read(self, raw: bytes, envelope: Envelope) -> Reading:
        head, relays = headers.split(raw), self.settings.milter.relays
        if networks.is_within(envelope.client, relays):
            hop = trace.first_hop(raw, head, relays)
            envelope = envelope._replace(was_accepted=True, names_are_doubtful=False)
        else:
            recipient = envelope.recipients[0].strip("<>") if envelope.recipients else ""
            hop = Hop(envelope.client, envelope.client_name, envelope.helo, recipient)
        return Reading(self.reader.extract(raw, head, hop), envelope, Claims(raw, head))

    def read_stored(self, raw: bytes, recipients: Sequence[str]) -> Reading:
        claims = Claims(raw, headers.split(raw))
        return Reading(self.reader.extract(*claims), Envelope(recipients, claims.return_path()), claims)

    def judge(self, readings: Sequence[Reading]) -> list[Decision]:
        """Many messages at once cost less each than one does. This never waits for the network."""
        model = self.models.site
        texts = self._texts(model, readings) if model else [None] * len(readings)
        return list(map(self._decide, readings, texts))

    def verdicts(self, readings: Sequence[Reading]) -> list[Verdict]:
        """For a command, which can wait for DNS."""
        decisions = self.judge(readings)
        if not any(each.inquiry for each in decisions):
            return [each.verdict for each in decisions]
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(_PROOFS_AT_ONCE) as pool:
            return list(pool.map(Decision.settle, decisions))

    def _decide(self, reading: Reading, text: _Text | None) -> Decision:
        source = reading.extract.source()
        verdict_given = partial(self._verdict, reading, source, text)
        if reading.claims is None:
            return Decision(verdict_given(Finding(source.claim)))
        verdict = verdict_given(_NOTHING)
        if not verdict.is_spam:
            return Decision(verdict)
        possible = _possible_findings(reading, source)
        wanted = _worth_finding(possible, verdict, verdict_given)
        if not wanted:
            return Decision(verdict)
        from milter_nb.proof.prover import inquiry_into  # here, since much mail needs none of its libraries

        origin, name_servers = reading.extract.origin, self.settings.dns.servers
        inquiry = inquiry_into(reading.claims, origin, reading.envelope.sender, wanted, name_servers)
        # Any inquiry may find that our own name server is down.
        outcomes = {_BLIND, *wanted, *(each.joined(_BLIND) for each in wanted if _BLIND in wanted)}
        verdicts = {finding: verdict_given(finding) for finding in outcomes}
        return Decision(verdict, inquiry, {each: v for each, v in verdicts.items() if v.fate < verdict.fate})

    def _verdict(self, reading: Reading, source: Source, text: _Text | None, finding: Finding) -> Verdict:
        model, known, is_gtube = self.models.site, self.models.correspondents, reading.extract.is_gtube
        if model is None or text is None:
            scores = Scores(Score(0.0, 0.0), {}, untrained=self.untrained, is_gtube=is_gtube)
        else:
            origin = model.weigh_origin(source, finding, known)
            site, personal = text.log_odds + sum(origin.values()), {}
            for recipient, adjustment in text.adjustments.items():
                own = adjustment.apply(text.features(), site, model.facts.tag_point)
                personal[recipient] = _score(model, text, source, own)
            scores = Scores(
                site=_score(model, text, source, site),
                personal=personal,
                category=text.category,
                model_id=model.facts.id,
                untrained=self.untrained,
                is_gtube=is_gtube,
                evidence=Evidence(text.by_place, origin, model.rate(site)),
                is_from_usual_network=bool(self.settings.milter.allowed_senders)
                and model.is_from_usual_network(source),
            )
        claims, is_proven = reading.claims or Claims(), finding.proof is Proof.ALIGNED
        return deciding.by_content(reading.envelope, claims, is_proven, scores, known, self.settings)

    def _texts(self, model: Model, readings: Sequence[Reading]) -> Sequence[_Text | None]:
        found, texts = model.assess([reading.extract for reading in readings]), []
        for index, (log_odds, by_place) in enumerate(zip(found.log_odds.tolist(), found.by_place(), strict=True)):
            adjustments = self._adjustments(readings[index].envelope) if self.settings.personal.enabled else {}
            own = partial(found.features.of, index)
            texts.append(_Text(log_odds, found.categories[index], by_place, adjustments, readings[index].extract, own))
        return texts

    def _adjustments(self, envelope: Envelope) -> dict[str, Adjustment]:
        adjustments = {}
        for recipient in envelope.recipients:
            for name in dict.fromkeys(recipients.names_for(recipient, self.settings.personal)):
                if adjustment := self.models.personal(name):
                    adjustments[recipient] = adjustment
                    break
        return adjustments


def _score(model: Model, text: _Text, source: Source, log_odds: float) -> Score:
    points = model.points(log_odds)
    if points > SAFE_MOST:
        if text.is_certain is None:
            text.is_certain = model.is_certain(text.extract, source, text.features())
        points = points if text.is_certain else SAFE_MOST
    return Score(points, log_odds)


def _possible_findings(reading: Reading, source: Source) -> list[Finding]:
    """What each check that the message allows would show if it passed."""
    findings = [Finding(source.claim)] if source.claim else []
    if source.claim is not Proof.ALIGNED and reading.extract.origin.may_pass_spf(reading.envelope.sender):
        findings.append(Finding(Proof.ALIGNED))
    if source.client is Client.NAMELESS and reading.envelope.names_are_doubtful:
        findings.append(_BLIND)
    return findings


def _worth_finding(
    possible: list[Finding], verdict: Verdict, verdict_given: Callable[[Finding], Verdict]
) -> list[Finding]:
    """Those that could change what becomes of the message. A name may do that only together with a proof."""
    if _BLIND in possible:
        combined = [*possible, max(possible).joined(_BLIND)]
        return possible if any(verdict_given(finding).fate < verdict.fate for finding in combined) else []
    return [finding for finding in possible if verdict_given(finding).fate < verdict.fate]
