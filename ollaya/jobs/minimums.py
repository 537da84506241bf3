"""The least that a question's figures must reach: --min-accuracy and --min-accepted."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ollaya.schema.errors import OllayaError

if TYPE_CHECKING:
    from ollaya.jobs.options import LabelOptions


class BelowMinimumError(OllayaError):
    """The job ran to its end, and `report` has what it measured."""

    report: Any = None


def check_minimums(
    options: LabelOptions,
    figures: Mapping[str, Mapping[str, Any]],
    report: object,
    consequence: str = "",
    others: Sequence[str] = (),
) -> None:
    """`figures` has each question's, as `metrics.measure` gives them, by what to call the question."""
    if misses := [*(f"{name} {miss}" for name, each in figures.items() for miss in _misses(options, each)), *others]:
        error = BelowMinimumError("INVALID_REQUEST", "; ".join(misses) + consequence)
        error.report = report
        raise error


def _misses(options: LabelOptions, figures: Mapping[str, Any]) -> Iterator[str]:
    if options.min_accuracy is not None and "accuracy" not in figures:
        yield "has no labelled row, which --min-accuracy needs"
    elif options.min_accuracy is not None:
        balanced, chance = figures["balanced_accuracy"], figures["chance"]
        if figures["accuracy"] < options.min_accuracy:
            yield f"is right {figures['accuracy']:.2%} of the time, below --min-accuracy {options.min_accuracy:g}"
        elif chance < 1 and balanced <= chance + 1e-12:  # rows of one label cannot tell
            yield f"has a balanced accuracy of {balanced:.2%}, no better than chance, which --min-accuracy asks for"
    if options.min_accepted:
        if (accepted := figures.get("coverage")) is None:
            yield "has no threshold, which --min-accepted needs"
        elif accepted < options.min_accepted:
            yield f"accepts {accepted:.2%} of its answers, below --min-accepted {options.min_accepted:g}"
