"""evaluate and tune."""

import json
from argparse import Namespace
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any

import yaml

from milter_nb.cli import output
from milter_nb.cli.labelled import labelled_paths
from milter_nb.config.settings import Settings
from milter_nb.errors import MilterNBError, printable
from milter_nb.evaluation import measuring, sample, statistics, tuning

_LISTED = 20


def evaluate(options: Namespace, settings: Settings) -> None:
    with sample.gather(settings, labelled_paths(options, settings), options.recipient) as mail:
        _report_skipped(mail)
        if options.recipient and mail.own_labels is None:
            output.warn(f"{options.recipient} has no lessons of their own, so the site's are measured")
        figures = measuring.evaluate(
            settings,
            mail,
            measuring.Trial(dict(options.class_weight), options.gaussian_weight),
            output.progress,
            folds=options.folds,
            recipient=options.recipient,
            report_file=Path(options.html) if options.html else None,
        )
    print(json.dumps(figures) if options.json else "\n".join(map(printable, _evaluation(figures))))


def tune(options: Namespace, settings: Settings) -> None:
    if options.write and options.config is None:
        raise MilterNBError("--write needs a settings file; name one with --config")
    with sample.gather(settings, labelled_paths(options, settings)) as mail:
        _report_skipped(mail)
        figures = measuring.tune(settings, mail, options.max_ham_lost, options.folds, output.progress)
    print(json.dumps(figures) if options.json else "\n".join(map(printable, _proposal(figures))), flush=True)
    if options.write:
        measuring.write_proposal(settings, options.config, figures)
        output.warn(f"updated {options.config}; run systemctl reload milter-nb")


def _report_skipped(mail: sample.Sample) -> None:
    if mail.skipped:
        output.warn(f"skipped {mail.skipped}")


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
        yield ""
        yield f"{name + ' at ' + str(at['threshold']):<20}   below   above"
        yield f"  ham{'':15}{lost['of'] - lost['count']:8}{lost['count']:8}   lost {_share(lost)}"
        yield f"  spam{'':14}{missed['count']:8}{missed['of'] - missed['count']:8}   missed {_share(missed)}"
    if categories := figures.get("categories"):
        yield ""
        yield f"categories named rightly: {categories['accuracy']:.2%}"
        yield from (f"  {name:<18}{_share(rate)}" for name, rate in categories["recall"].items())
    yield ""
    yield from _basis(figures["labels"])
    if misfiled := figures["misfiled"][:_LISTED]:
        yield ""
        yield "Most likely misfiled. Move any that are, and the next training run follows:"
        for each in misfiled:
            place = f"{each['account']}: {each['folder']}" if each["account"] else each["folder"]
            about = f"{date.fromtimestamp(each['date'])}  {each['sender'][:40]}  {each['subject'][:60]}"
            yield f"  {each['score']:5.1f}  as {each['label']:<4}  {place}  {about}"


def _basis(labels: dict[str, int]) -> Iterator[str]:
    yield (
        f"The labels: {labels['deliberate']} were chosen deliberately, {labels['presumed']} are presumed from their "
        f"folders, and {labels['own_verdict']} are our own verdicts left standing."
    )
    if labels["own_verdict"]:
        yield "Good mail that was tagged and never rescued cannot show here, so more may be lost than this says."
    if labels["doubted"]:
        yield f"{labels['doubted']} doubted lessons are left out. Any that are rightly filed would have been mistakes."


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
    yield f"# {_advice(figures['current'], figures['proposed'])}"
    yield from (f"# {line}" for line in _basis(figures["labels"]))
    if figures["ham_tagged"]:
        yield "# Ham that would be tagged, the worst first:"
        yield from (f"#   {e['score']:5.1f}  {e['sender'][:40]}  {e['subject'][:60]}" for e in figures["ham_tagged"])
    if "reject" not in figures["thresholds"]:
        yield f"# No reject threshold: that needs {figures['ham_needed_to_reject']} held-out ham."
    yield from yaml.safe_dump({"thresholds": figures["thresholds"]}, sort_keys=False).splitlines()


def _advice(current: dict[str, Any], proposed: dict[str, Any]) -> str:
    more_missed = proposed["spam_missed"]["count"] - current["spam_missed"]["count"]
    if proposed["threshold"] > current["threshold"]:
        saved = current["ham_lost"]["count"] - proposed["ham_lost"]["count"]
        return (
            f"The budget is overrun. Meeting it would spare {saved} ham, and let {more_missed} more spam through. "
            "First check that the ham below is really good."
        )
    if proposed["threshold"] < current["threshold"]:
        return f"The budget is met with room to spare, which would catch {-more_missed} more spam."
    return "The budget is met, and a lower threshold could not be trusted to meet it. Change nothing."
