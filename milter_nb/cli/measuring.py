"""evaluate and tune."""

import json
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from milter_nb import policy
from milter_nb.cli import output
from milter_nb.cli.learning import piles
from milter_nb.config import edit
from milter_nb.config.settings import Settings
from milter_nb.errors import MilterNBError, printable
from milter_nb.evaluation import report, sample, statistics, summary, tuning
from milter_nb.evaluation.holdout import Run, hold_out
from milter_nb.evaluation.sample import Sample
from milter_nb.store.database import connect
from milter_nb.training import local

_LISTED = 10


def evaluate(options: Namespace, settings: Settings) -> None:
    model, recipient = settings.model, options.recipient
    weights = model.class_weights._replace(**dict(options.class_weight))
    gaussian = model.gaussian_weight if options.gaussian_weight is None else options.gaussian_weight
    tried = settings._replace(model=model._replace(class_weights=weights, gaussian_weight=gaussian))
    # Configured weights are compared with none, and those on the command line with the configured.
    base = settings if tried != settings else settings._replace(model=model._replace(class_weights=type(weights)()))
    limits = policy.limits_for(recipient or "", settings.thresholds, settings.personal)
    with _sample(options, settings, recipient) as mail:
        run = _run(tried, mail, options.folds, recipient)
        figures = summary.summarize(run, limits, weights) | {"copies_left_out": mail.copies}
        if base != tried:
            figures["without"] = summary.summarize(_run(base, mail, options.folds, recipient), limits, weights)
        if options.html:
            replay = _run(tried, mail, None, recipient) if options.folds else run
            report.write(Path(options.html), figures, run, replay, limits, mail.load)
    print(json.dumps(figures) if options.json else "\n".join(_evaluation(figures)))


def tune(options: Namespace, settings: Settings) -> None:
    if options.write and options.config is None:
        raise MilterNBError("--write needs a settings file; name one with --config")
    current, budget = settings.thresholds.site, options.max_ham_lost
    with _sample(options, settings, None) as mail:
        run = _run(settings, mail, options.folds, None)
        ham, spam = summary.by_side(run.scored)
        proposal = tuning.propose(ham, budget, current)
        lost = [row for row in summary.ranked(run, spam=False) if row.decision.score >= proposal.tag]
        examples = report.examples(lost[:_LISTED], mail.load)
    figures = {
        "thresholds": {"tag": proposal.tag} | ({} if proposal.reject is None else {"reject": proposal.reject}),
        "max_ham_lost": budget,
        "enough_data": len(ham) >= proposal.ham_needed,
        "ham_held_out": len(ham),
        "ham_needed": proposal.ham_needed,
        "ham_needed_to_reject": proposal.ham_needed_to_reject,
        "current": summary.errors_at(ham, spam, current.tag),
        "proposed": summary.errors_at(ham, spam, proposal.tag),
        "ham_tagged": [example._asdict() for example in examples],
    }
    print(json.dumps(figures) if options.json else "\n".join(map(printable, _proposal(figures))), flush=True)
    if options.write:
        if not figures["enough_data"]:
            raise MilterNBError("too little ham to go on, so nothing was written; learn more, or raise the budget")
        # Refusing mail is the administrator's choice: only a reject threshold that is already set moves.
        refusing = {} if None in (current.reject, proposal.reject) else {"reject": proposal.reject or 0.0}
        edit.write_thresholds(options.config, {"tag": proposal.tag} | refusing)
        output.warn(f"updated {options.config}; run systemctl reload milter-nb")


@contextmanager
def _sample(options: Namespace, settings: Settings, recipient: str | None) -> Iterator[Sample]:
    if given := piles(options, settings):
        with local.specimens(settings, given) as found:
            mail = sample.from_mail(found)
        yield mail
        return
    with connect(settings, "read") as database, database.transaction():
        mail = sample.from_store(database, policy.names_for(recipient, settings.personal) if recipient else [])
        if recipient and not mail.votes:
            output.warn(f"{recipient} has no lessons of their own, so the site's are measured")
        yield mail


def _run(settings: Settings, mail: Sample, folds: int | None, recipient: str | None) -> Run:
    with output.progress("scoring", len(mail.lessons)) as advance:
        return hold_out(settings, mail, folds, recipient, advance)


def _share(rate: dict[str, Any]) -> str:
    low, high = rate["interval"]
    return f"{rate['count']} of {rate['of']}, {rate['rate']:.2%} (95%: {low:.2%} to {high:.2%})"


def _evaluation(figures: dict[str, Any]) -> Iterator[str]:
    scored, weights = figures["scored"], figures["class_weights"]
    yield f"{scored['spam']} spam and {scored['ham']} ham, scored by {figures['method']}"
    yield f"AUC       {figures['auc']:.5f}"
    yield f"log-loss  {figures['log_loss']:.4f}, with ham weighted {weights['ham']:g} and spam {weights['spam']:g}"
    if other := figures.get("without"):
        yield f"trained without these weights: AUC {other['auc']:.5f}, the same log-loss {other['log_loss']:.4f}"
    for name, at in figures["thresholds"].items():
        lost, missed = at["ham_lost"], at["spam_missed"]
        yield f"\n{name + ' at ' + str(at['threshold']):<20}   below   above"
        yield f"  ham{'':15}{lost['of'] - lost['count']:8}{lost['count']:8}   lost {_share(lost)}"
        yield f"  spam{'':14}{missed['count']:8}{missed['of'] - missed['count']:8}   missed {_share(missed)}"
    if categories := figures.get("categories"):
        yield f"\ncategories named rightly: {categories['accuracy']:.2%}"
        yield from (f"  {name:<18}{_share(rate)}" for name, rate in categories["recall"].items())


def _proposal(figures: dict[str, Any]) -> Iterator[str]:
    """Everything but the settings is a comment, so that the whole output is YAML."""
    budget, held = f"{100 * figures['max_ham_lost']:g}%", figures["ham_held_out"]
    if not figures["enough_data"]:
        possible = statistics.upper_bound(0, held, tuning.RISK)
        yield f"# Too little data: even no errors in {held} held-out ham allows {possible:.2%} lost."
        yield f"# A budget of {budget} needs {figures['ham_needed']} ham. Until then, the threshold is not lowered."
    for name in ("current", "proposed"):
        at = figures[name]
        caught = 1 - at["spam_missed"]["rate"]
        yield f"# {name:<8} tag {at['threshold']:4.1f}: spam caught {caught:.1%}, ham tagged {_share(at['ham_lost'])}"
    if figures["ham_tagged"]:
        yield "# Ham that would be tagged, the worst first:"
        yield from (f"#   {e['score']:5.1f}  {e['sender'][:40]}  {e['subject'][:60]}" for e in figures["ham_tagged"])
    if "reject" not in figures["thresholds"]:
        yield f"# No reject threshold: that needs {figures['ham_needed_to_reject']} held-out ham."
    yield from yaml.safe_dump({"thresholds": figures["thresholds"]}, sort_keys=False).splitlines()
