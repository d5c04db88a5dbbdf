"""The figures of chapter 9: votes and ranks."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from facefuse_lib.course.figures.ensembles import (
    plot_accuracy_dots,
    plot_columns,
    plot_stacked_bars,
)
from facefuse_lib.registration.correspondence import RegisteredFace
from facefuse_lib.scores import Scores
from facefuse_lib.viz.explorer import Control, explore, show
from facefuse_lib.viz.faces import face_picture
from facefuse_lib.viz.panels import Panels
from facefuse_lib.viz.theme import ORANGE, colour, figure


def show_independent_voting(rates: pd.Series) -> None:
    """Plot the accuracy of plurality voting against the number of independent voters."""
    show(
        plot_columns(
            rates.to_frame("CV"),
            x="Number of voters",
            xaxis_dtick=1,
            height=240,
            showlegend=False,
        ),
        "One or two voters have the same accuracy. From three on, it rises towards 100%.",
    )


def show_matcher_votes(
    probe: RegisteredFace,
    subject_id: str,
    predictions: Mapping[str, str],
    references: Mapping[str, RegisteredFace],
) -> None:
    """Show a probe of `subject_id`, and the reference of each matcher's rank-1 identity."""
    show(
        [face_picture(probe, f"Probe of {subject_id}", 120)]
        + [
            face_picture(references[predicted_id], f"{name}: {predicted_id}", 120)
            for name, predicted_id in predictions.items()
        ],
        "A probe and the four matchers' rank-1 references. The same non-mate appears twice.",
    )


def show_tie_breaking(splits: pd.DataFrame, correct_counts: np.ndarray, expected: float) -> None:
    """Show the vote splits, and a histogram of correct random tie-breaks per seed."""
    percentages = 100 * np.bincount(correct_counts) / len(correct_counts)
    histogram = figure(
        go.Bar(y=percentages, marker_color=colour("CV")),
        x="Correct tie-breaks",
        y="Seeds (%)",
        height=260,
        xaxis_dtick=1,
        yaxis_range=[0, 1.2 * percentages.max()],
    )
    histogram.add_vline(
        expected, line={"color": ORANGE, "dash": "dash"}, annotation_text="expected"
    )
    show(
        [splits.map("{:g}".format), histogram],
        "A table of how the four votes split, with most trials unanimous, and a bell-shaped "
        "histogram of the number of correct tie-breaks, centred on the expected value.",
    )


def show_weighted_tie_breaking(splits: pd.DataFrame) -> None:
    """Show the vote splits, with the numbers of correct decisions of CV and CV-W."""
    show(splits.map("{:g}".format), "CV and CV-W have the same counts except in the tied rows.")


def explore_votes_and_ranks(
    matcher_ranks: Mapping[str, np.ndarray],
    fused: Mapping[str, Scores],
    mate_ids: Sequence[str],
    examples: Mapping[str, int],
) -> None:
    """Explore the votes, the ranks and each rule's decision in the `examples` (trial indices).

    Each array of `matcher_ranks` has the shape (trials, identities), as do the rules' `fused`.
    """
    identities = np.array(next(iter(fused.values())).identities)

    def draw(example: str) -> Panels:
        trial = examples[example]
        mate_id = mate_ids[trial]
        ranks = pd.DataFrame(
            {name: table[trial] for name, table in matcher_ranks.items()}, identities
        )
        candidates = [mate_id, *ranks.idxmin(), *ranks.sum(axis=1).nsmallest(2).index]
        ranks = ranks.loc[list(dict.fromkeys(candidates))].rename({mate_id: f"{mate_id} (mate)"})
        votes = (ranks == 1).astype(int)
        axis = {"range": [0, ranks.shape[1]], "dtick": 1}
        decisions = [
            f"{rule} chooses {' or '.join(identities[scores.leaders()[trial]])}."
            for rule, scores in fused.items()
        ]
        return [
            plot_stacked_bars(votes, title="CV: the longest bar wins", x="Votes", xaxis=axis),
            plot_stacked_bars(ranks, title="BC: the shortest bar wins", x="Total rank"),
            ranks.assign(Total=ranks.sum(axis=1)).map("{:g}".format),
            " ".join(decisions),
        ]

    explore(
        draw,
        alt="For one trial, stacked bars of the votes and of the ranks that each candidate "
        "receives, a table of those ranks, and the decisions of CV, CV-W and BC.",
        example=Control(examples, "Trial"),
    )


def show_error_correlation(
    pairs: pd.DataFrame, sample: pd.DataFrame, matchers: Sequence[str]
) -> None:
    """Show the joint errors of matcher `pairs`, and impostor distances of `matchers` against PC."""
    scatter_plots = [
        figure(
            go.Scatter(
                x=sample["PC"],
                y=sample[name],
                mode="markers",
                marker={"color": colour(name), "size": 4, "opacity": 0.6},
            ),
            title=f"{name} against PC",
            x="PC distance",
            y=f"{name} distance",
            height=270,
        )
        for name in matchers
    ]
    table = pairs.round({"Expected": 1, "ρ": 2}).map("{:g}".format)
    show(
        [table, *scatter_plots],
        "Every pair fails together more often than chance. PRO's distances lie close to a straight "
        "line against PC's, while SI's are widely scattered.",
    )


def explore_ensembles(results: Mapping[str, Mapping[str, float]], matchers: Sequence[str]) -> None:
    """Explore each ensemble's accuracies. The first of `results` must contain every method."""
    full_ensemble = next(iter(results.values()))
    min_rate = min(min(rates.values()) for rates in results.values())

    def draw(ensemble: str) -> Panels:
        best_rate = max(rate for name, rate in results[ensemble].items() if name in matchers)
        return plot_accuracy_dots(results[ensemble], "", best_rate, list(full_ensemble), min_rate)

    explore(
        draw,
        alt="The accuracy of each selected matcher, of CV, CV-W, BC and SUM, of the control and of "
        "the oracle. With four matchers every rule is above the best one; with two, CV never is.",
        ensemble=Control(results, "Ensemble"),
    )


def show_decision_fusion(rates: pd.DataFrame) -> None:
    """Show FMR and FNMR, given as fractions, with one row per matcher or decision rule."""
    show(
        rates.map("{:.2%}".format),
        "As more matchers must accept a claim, false matches fall and false non-matches rise.",
    )


def show_accuracy_by_ensemble_size(rates: pd.DataFrame) -> None:
    """Plot CV's accuracy by number of added voters (rows) and type of voter (columns)."""
    show(
        plot_columns(rates, x="Voters added to the four matchers"),
        "With independent voters added, accuracy rises to nearly 100%. With copies of one matcher "
        "it falls to that matcher's own accuracy.",
    )
