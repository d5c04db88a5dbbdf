"""Exam questions that are answered by reading a DET or a CMC plot, in black and white."""

from collections.abc import Mapping
from functools import partial
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from numpy.random import Generator
from scipy.special import ndtr, ndtri

from facefuse_lib.course.homework.question import Generators, Question

READING_TOLERANCE = 0.1  # Relative. On a printed DET plot it is at least 1 mm.
FMR_TICKS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 20, 30, 40)  # All rates here are in per cent.
FNMR_TICKS = (1, 2, 3, 4, 5, 6, 8, 10, 15, 20, 25, 30, 40)
FMR_MINOR_TICKS = (3, 4, 6, 7, 8, 9)
FNMR_MINOR_TICKS = (1.5, 2.5, 3.5, 7, 9, 12.5, 17.5, 35)
MAX_RANK = 15
MIN_CMC_RATE = 60
STYLES = {"A": ("-", "o", "black"), "B": ("--", "s", "white")}  # Line, marker and its fill.

DetLine = tuple[float, float]  # Gaussian scores give ndtri(FNMR) = -intercept - slope * ndtri(FMR).


def _to_deviate(percent: float | np.ndarray) -> np.ndarray:
    return ndtri(np.divide(percent, 100))


def _compute_fnmr(line: DetLine, fmr: float | np.ndarray) -> np.ndarray:
    intercept, slope = line
    return 100 * ndtr(-intercept - slope * _to_deviate(fmr))


def _make_det_line(fmr: float, fnmr: float, slope: float) -> DetLine:
    """Return the line of `slope` through an operating point."""
    return float(-_to_deviate(fnmr) - slope * _to_deviate(fmr)), slope


def _draw_grid_and_legend(ax: Axes, location: Literal["upper right", "lower right"]) -> None:
    ax.grid(which="major", color="0.45", linewidth=0.6)
    ax.grid(which="minor", color="0.6", linewidth=0.4)
    ax.legend(loc=location, framealpha=1, edgecolor="black", handlelength=3)


def _draw_det(lines: Mapping[str, DetLine], ax: Axes) -> None:
    fmr = np.array([FMR_TICKS[0], FMR_TICKS[-1]])
    for name, line in lines.items():
        fnmr = _compute_fnmr(line, fmr)
        style = STYLES[name][0]
        ax.plot(_to_deviate(fmr), _to_deviate(fnmr), style, color="black", label=f"Matcher {name}")
    axes = (ax.xaxis, FMR_TICKS, FMR_MINOR_TICKS), (ax.yaxis, FNMR_TICKS, FNMR_MINOR_TICKS)
    for axis, ticks, minor_ticks in axes:
        axis.set_ticks(_to_deviate(np.array(ticks)), [f"{tick:g}" for tick in ticks])
        axis.set_ticks(_to_deviate(np.array(minor_ticks)), minor=True)
    ax.set(xlabel="FMR (%)", xlim=_to_deviate(fmr))
    ax.set(ylabel="FNMR (%)", ylim=_to_deviate(np.array([FNMR_TICKS[0], FNMR_TICKS[-1]])))
    _draw_grid_and_legend(ax, "upper right")


def _draw_cmc(curves: Mapping[str, np.ndarray], ax: Axes) -> None:
    ranks = np.arange(1, MAX_RANK + 1)
    for name, rates in curves.items():
        style, marker, fill = STYLES[name]
        (line,) = ax.plot(ranks, rates, style, color="black", label=f"Matcher {name}", linewidth=1)
        line.set(marker=marker, markersize=3.5, markerfacecolor=fill)
    ax.set(xlabel="Rank", xticks=ranks, xlim=(0.5, MAX_RANK + 0.5))
    ax.set(ylabel="Identification rate (%)", ylim=(MIN_CMC_RATE, 100))
    ax.set_yticks(range(MIN_CMC_RATE, 101, 5))
    ax.set_yticks(range(MIN_CMC_RATE, 101), minor=True)
    _draw_grid_and_legend(ax, "lower right")


def _sample_cmc_curves(rng: Generator) -> dict[str, np.ndarray]:
    """Draw two curves that cross. Their rates are whole percentages, so they lie on the grid."""
    first_rates = rng.integers([62, 74], [72, 82])
    limits = rng.uniform([97, 88], [99.4, 93])
    decay = np.exp(-np.arange(MAX_RANK) / rng.uniform(2.5, 6, (2, 1)))
    rates = np.rint(limits[:, None] - (limits - first_rates)[:, None] * decay)
    return dict(zip("AB", rng.permutation(rates), strict=True))


def _generate_det_operating_point(rng: Generator) -> Question:
    fmr = float(rng.choice([0.2, 0.5, 1, 2]))
    crossing = rng.uniform(4, 12), rng.uniform(2, 12)
    slopes = rng.permutation([rng.uniform(0.3, 0.6), rng.uniform(0.9, 1.3)])
    lines = {name: _make_det_line(*crossing, x) for name, x in zip("AB", slopes, strict=True)}
    fnmrs = {name: float(_compute_fnmr(line, fmr)) for name, line in lines.items()}
    better, worse = sorted(fnmrs, key=fnmrs.__getitem__)
    return Question(
        title="An operating point on a DET plot",
        chapter=1,
        text=f"""
        The plot shows the synthetic DET curves of two matchers. An application requires an FMR of
        at most {fmr:g}%. Choose the better matcher for it, and mark the point that you use.""",
        prompt="What is the lowest FNMR that meets the requirement, in per cent?",
        answer=fnmrs[better],
        explanation=(
            f"At an FMR of {fmr:g}%, matcher A has an FNMR of {fnmrs['A']:.1f}% and matcher B has "
            f"{fnmrs['B']:.1f}%. The lower curve is better, so choose {better}. The curves cross, "
            f"and {worse} is better only above an FMR of {crossing[0]:.0f}%."
        ),
        tolerance=READING_TOLERANCE * fnmrs[better],
        common_mistakes={"reading the other matcher's curve": fnmrs[worse]},
        shows_effect=fnmrs[better] > 3 and fnmrs[worse] < FNMR_TICKS[-1],
        figure=partial(_draw_det, lines),
        marks=2,
    )


def _generate_det_equal_error_rate(rng: Generator) -> Question:
    eers = dict(zip("AB", np.exp(rng.uniform(np.log(3), np.log(18), 2)), strict=True))
    lines = {name: _make_det_line(eer, eer, rng.uniform(0.5, 1.1)) for name, eer in eers.items()}
    name, other_name = rng.permutation(["A", "B"])
    return Question(
        title="The EER on a DET plot",
        chapter=1,
        text="""
        The plot shows the synthetic DET curves of two matchers. The axes have different ranges.
        Show on the plot how you find the answer.""",
        prompt=f"What is the equal error rate of matcher {name}, in per cent?",
        answer=eers[name],
        explanation=(
            "Draw the line FMR = FNMR, through (1%, 1%) and (40%, 40%). It is not the diagonal of "
            f"the plot. It crosses the curve of matcher {name} where both are {eers[name]:.1f}%."
        ),
        tolerance=READING_TOLERANCE * eers[name],
        common_mistakes={"reading the other matcher's curve": eers[other_name]},
        shows_effect=max(eers.values()) > 1.4 * min(eers.values()),
        figure=partial(_draw_det, lines),
        marks=2,
    )


def _generate_cmc_rank_range(rng: Generator) -> Question:
    curves = _sample_cmc_curves(rng)
    probe_count = 100 * int(rng.integers(4, 30))
    rank = rng.integers(4, 11)
    name, other_name = sorted(curves, key=lambda name: -curves[name][0])
    rates = curves[name]
    gain, other_gain = (curves[x][rank - 1] - curves[x][0] for x in (name, other_name))
    probes_per_point = probe_count // 100
    return Question(
        title="Counting probes on a CMC plot",
        chapter=1,
        text=f"""
        The plot shows the synthetic CMC curves of two matchers on {probe_count} mated probes. Take
        the matcher with the higher rank-1 accuracy.""",
        prompt=f"For how many probes is the mate not at rank 1, but within the first {rank} ranks?",
        answer=gain * probes_per_point,
        explanation=(
            f"Matcher {name} is higher at rank 1, with {rates[0]:g}%. At rank {rank} it has "
            f"{rates[rank - 1]:g}%. The curve is cumulative, so subtract: {gain:g}% of "
            f"{probe_count} probes."
        ),
        tolerance=probes_per_point,
        common_mistakes={
            "reading the other matcher's curve": other_gain * probes_per_point,
            "including the probes at rank 1": rates[rank - 1] * probes_per_point,
        },
        figure=partial(_draw_cmc, curves),
    )


def _generate_cmc_shortlist(rng: Generator) -> Question:
    curves = _sample_cmc_curves(rng)
    miss_percent = rng.integers(4, 14) + 0.5  # No rate is equal to the limit.
    milliseconds = int(rng.integers(11, 60))
    name, other_name = sorted(curves, key=lambda name: -curves[name][-1])
    length, other_length = (
        1 + int(np.searchsorted(curves[x], 100 - miss_percent)) for x in (name, other_name)
    )
    return Question(
        title="A shortlist from a CMC plot",
        chapter=11,
        text=f"""
        The plot shows the synthetic CMC curves of two candidates for the first stage of a cascade.
        The shortlist may omit the mate for at most {miss_percent}% of the probes. The second stage
        takes {milliseconds} ms for each subject on the shortlist.""",
        prompt="What is the least time per probe that the second stage can take, in ms?",
        answer=length * milliseconds,
        explanation=(
            f"The identification rate must be at least {100 - miss_percent}%. Matcher {name} "
            f"reaches that first, at rank {length}, though it is worse at rank 1. The time is "
            f"{length} × {milliseconds} ms."
        ),
        tolerance=0.5,
        common_mistakes={"choosing the matcher by its rank-1 accuracy": other_length * milliseconds}
        if other_length <= MAX_RANK
        else {},
        shows_effect=length < other_length,
        figure=partial(_draw_cmc, curves),
    )


PLOT_QUESTIONS: Generators = {
    "det_operating_point": _generate_det_operating_point,
    "det_equal_error_rate": _generate_det_equal_error_rate,
    "cmc_rank_range": _generate_cmc_rank_range,
    "cmc_shortlist": _generate_cmc_shortlist,
}
