"""The work behind `evaluate` and `tune`. Their results are ready for JSON."""

from pathlib import Path
from typing import Any, NamedTuple

from milter_nb.config import edit
from milter_nb.config.settings import ClassWeights, Settings
from milter_nb.errors import MilterNBError
from milter_nb.evaluation import examples, summary, tuning
from milter_nb.evaluation.holdout import hold_out
from milter_nb.evaluation.sample import Sample
from milter_nb.policy import recipients
from milter_nb.training.compiling import Progress

_WORST, _MISFILED = 10, 100


class Trial(NamedTuple):
    """Model settings to try beside the configured ones."""

    class_weights: dict[str, float]
    gaussian_weight: float | None

    def applied_to(self, settings: Settings) -> Settings:
        model = settings.model._replace(class_weights=settings.model.class_weights._replace(**self.class_weights))
        if self.gaussian_weight is not None:
            model = model._replace(gaussian_weight=self.gaussian_weight)
        return settings._replace(model=model)


def evaluate(
    settings: Settings,
    sample: Sample,
    trial: Trial,
    progress: Progress,
    *,
    folds: int | None,
    recipient: str | None,
    report_file: Path | None,
) -> dict[str, Any]:
    tried = trial.applied_to(settings)
    # Weights on the command line are compared with the configured ones, and configured ones with none.
    unweighted = settings._replace(model=settings.model._replace(class_weights=ClassWeights()))
    baseline = unweighted if tried == settings else settings
    limits, weights = (
        recipients.limits_for(recipient or "", settings),
        tried.model.class_weights,
    )
    run = hold_out(tried, sample, folds, recipient, progress)
    figures = summary.summarize(run, limits, weights)
    figures["copies_left_out"] = sample.copies
    figures["labels"] = sample.basis._asdict()
    figures["misfiled"] = [each._asdict() for each in examples.misfiled(run, sample.load, _MISFILED, limits.tag)]
    if baseline != tried:
        figures["without"] = summary.summarize(hold_out(baseline, sample, folds, recipient, progress), limits, weights)
    if report_file:
        from milter_nb.evaluation import report

        replay = hold_out(tried, sample, None, recipient, progress) if folds else run
        worst = {spam: examples.worst(run, sample.load, _WORST, spam=spam) for spam in (False, True)}
        report.write(report_file, figures, run, replay, limits, worst)
    return figures


def tune(settings: Settings, sample: Sample, budget: float, folds: int | None, progress: Progress) -> dict[str, Any]:
    run = hold_out(settings, sample, folds, None, progress)
    ham, spam = summary.by_side(sorted(run.scored, key=lambda row: row.lesson.date))
    proposal = tuning.propose(ham, budget, settings.thresholds.site)
    thresholds = {"tag": proposal.tag} if proposal.reject is None else {"tag": proposal.tag, "reject": proposal.reject}
    worst = examples.worst(run, sample.load, _WORST, spam=False)
    return {
        "thresholds": thresholds,
        "max_ham_lost": budget,
        "enough_data": len(ham) >= proposal.ham_needed,
        "ham_held_out": len(ham),
        "ham_needed": proposal.ham_needed,
        "ham_needed_to_reject": proposal.ham_needed_to_reject,
        "labels": sample.basis._asdict(),
        "current": summary.errors_at(ham, spam, settings.thresholds.tag),
        "proposed": summary.errors_at(ham, spam, proposal.tag),
        "ham_tagged": [each._asdict() for each in worst if each.score >= proposal.tag],
    }


def write_proposal(settings: Settings, file: Path, figures: dict[str, Any]) -> None:
    if not figures["enough_data"]:
        raise MilterNBError("too little ham to go on, so nothing was written; learn more, or raise the budget")
    thresholds = dict(figures["thresholds"])
    if settings.thresholds.reject is None:  # refusing mail is the administrator's choice
        thresholds.pop("reject", None)
    edit.write_thresholds(file, thresholds)
