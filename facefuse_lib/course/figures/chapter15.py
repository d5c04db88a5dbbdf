"""The figures of chapter 15: boosted fusion."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from facefuse_lib.course.figures.windows import (
    compute_mean_face,
    make_round_control,
    plot_eer_by_round,
    render_capture,
    render_window_weights,
    show_paired_tests,
    show_rates_and_gains,
    show_recorded_ranges,
)
from facefuse_lib.evaluation.uncertainty import PairedTest
from facefuse_lib.matchers.boosted import BoostedModel
from facefuse_lib.registration.images import FaceImages, Modality
from facefuse_lib.scores import Scores
from facefuse_lib.studies.boosted import SYSTEMS
from facefuse_lib.studies.results import Study
from facefuse_lib.viz.charts import cmc_figure, interval_figure
from facefuse_lib.viz.explorer import Control, explore, show
from facefuse_lib.viz.panels import Panel, Panels
from facefuse_lib.viz.theme import colour, figure, style

__all__ = ["show_recorded_ranges"]

MODALITIES: tuple[Modality, ...] = ("3D", "2D")
MODALITY_NAMES = {"3D": "Depth images (3D)", "2D": "Photographs (2D)"}
FUSIONS = ("BOOST-FUSED", "BOOST-SUM", "CBF")


def _render_row(faces: Mapping[str, FaceImages], modality: Modality) -> list[Panel]:
    """Return a heading, which starts a new row, and `modality` of `faces`, keyed by caption."""
    pictures = [render_capture(face, modality, caption, 112) for caption, face in faces.items()]
    return [MODALITY_NAMES[modality], *pictures]


def show_captures(captures: Mapping[str, FaceImages]) -> None:
    """Show one subject's captures, as a row of depth images and a row of photographs."""
    show(
        [*_render_row(captures, "3D"), *_render_row(captures, "2D")],
        "Three depth images and three photographs of one person. The expression changes the "
        "shape, and the yaw and the side light change the photograph.",
    )


def show_modality_errors(
    probe: FaceImages,
    mate: FaceImages,
    predictions: Mapping[Modality, FaceImages],
    ranks: Mapping[Modality, float],
) -> None:
    """Show, for each modality, a probe, its mate with its rank, and the rank-1 candidate."""
    panels = []
    for modality, prediction in predictions.items():
        faces = {
            "The probe": probe,
            f"Its mate: rank {ranks[modality]:.0f}": mate,
            "Rank 1": prediction,
        }
        panels += _render_row(faces, modality)
    show(panels, "In each modality: a probe, its mate, and the reference that is ranked first.")


def explore_joint_boosting(faces: Sequence[FaceImages], models: Mapping[str, BoostedModel]) -> None:
    """Explore BOOST-FUSED's selected windows, and each model's validation EER by round."""
    background = compute_mean_face(faces)
    votes = models["BOOST-FUSED"].votes
    curves = [
        go.Scatter(x0=1, y=100 * np.array(model.validation_eer), mode="lines", **style(name))
        for name, model in models.items()
    ]

    def draw(rounds: int) -> Panels:
        modalities = [vote.modality for vote in votes[:rounds]]
        pictures = [
            render_window_weights(
                background,
                modality,
                votes[:rounds],
                f"{modalities.count(modality)} of {rounds} in {modality}",
            )
            for modality in MODALITIES
        ]
        return [*pictures, plot_eer_by_round(curves, rounds, "Validation EER")]

    explore(
        draw,
        alt="The joint model's windows on a mean depth image and a mean photograph, beside the "
        "validation EER by round. Both images are used, and the three curves end close together.",
        rounds=make_round_control(len(votes), start=10),
    )


def show_system_comparison(study: Study) -> None:
    """Show the fusion systems' CMCs, and the rank-1 accuracy of the paper's seven systems."""
    intervals = {name: study.interval(name) for name in SYSTEMS}
    show(
        [
            cmc_figure({name: study.cmc(name) for name in FUSIONS}, title="The fusion systems"),
            interval_figure(intervals, title="All seven systems", height=340),
        ],
        "The CMC curves of the two boosted fusions are close together, far above CBF's. Both are "
        "also above every single matcher at rank 1.",
    )


def show_joint_tests(tests: Mapping[str, PairedTest]) -> None:
    """Show the joint model's paired test against each system, which is a key of `tests`."""
    show_paired_tests(
        {f"over {name}": test for name, test in tests.items()},
        "Paired tests of rank-1 accuracy: the joint model against four other systems.",
    )


def show_controls(rates: pd.Series, tests: Mapping[str, PairedTest]) -> None:
    """Show each control's rank-1 accuracy, given as a fraction, and the joint model's gain."""
    show_rates_and_gains(
        rates.to_frame("rank-1"),
        list(tests.values()),
        "The accuracy of unboosted LBP, alone and fused, and the joint model's gain over each.",
    )


def show_accuracy_by_condition(rates: pd.DataFrame) -> None:
    """Show rank-1 accuracies, given as fractions, with one column per group of probes."""
    show(
        rates.map("{:.0%}".format),
        "Simulated accuracy by group of probes. Rotation degrades the photograph most, and "
        "expressions degrade the shape most.",
    )


def show_equal_window_counts(
    hits_by_count: Mapping[int, Sequence[np.ndarray]], tests: Sequence[PairedTest]
) -> None:
    """Show the accuracy of joint boosting and of summed scores, tested at each window count."""
    rows = [f"{count} windows" for count in hits_by_count]
    rates = np.mean(list(hits_by_count.values()), axis=2)
    show_rates_and_gains(
        pd.DataFrame(rates, rows, ["joint", "sum"]),
        tests,
        "Joint boosting against summed scores, with equal numbers of windows.",
    )


def explore_degraded_modality(
    outcomes: Mapping[tuple[Modality, int], tuple[FaceImages, Mapping[str, float]]],
    step_sizes: Mapping[Modality, float],
) -> None:
    """Explore a noisy probe and each method's accuracy, by modality and number of noise steps."""

    def draw(modality: Modality, step_count: int) -> Panels:
        face, rates = outcomes[modality, step_count]
        bar_trace = go.Bar(x=100 * np.array([*rates.values()]), y=list(rates), orientation="h")
        bar_trace.update(marker_color=list(map(colour, rates)), texttemplate="%{x:.0f}")
        unit = "mm" if modality == "3D" else "grey levels"
        plot = figure(
            bar_trace.update(textposition="outside"),
            x="Rank-1 accuracy (%)",
            xaxis_range=[0, 112],
            yaxis_autorange="reversed",
            height=240,
        )
        return [
            render_capture(
                face, modality, f"Noise: {step_count * step_sizes[modality]:g} {unit}", 190
            ),
            plot,
        ]

    step_counts = sorted({step_count for _, step_count in outcomes})
    explore(
        draw,
        alt="A probe with added noise, beside the accuracy of four systems. The degraded matcher "
        "loses most of its accuracy, while both fused systems keep much of theirs.",
        modality=Control(step_sizes, "Degraded modality"),
        step_count=Control(step_counts, "Noise (steps)", start=step_counts[-1]),
    )


def show_unseen_subject_scores(scores: Scores) -> None:
    """Show the score matrix of subjects who were not in the training set."""
    show(
        pd.DataFrame(scores.values, scores.probes, scores.identities).map("{:+.1f}".format),
        "The joint model's scores. Each mated probe scores highest against its mate.",
    )
