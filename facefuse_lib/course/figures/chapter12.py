"""The figures of chapter 12: all ten rules, and the statistics that compare them."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from facefuse_lib.course.figures.ensembles import plot_accuracy_dots
from facefuse_lib.course.figures.significance import (
    format_paired_test,
    plot_accuracy_by_seed,
    tabulate_tests,
)
from facefuse_lib.evaluation.resampling import MetricInterval
from facefuse_lib.evaluation.uncertainty import Interval, PairedTest
from facefuse_lib.scores import Scores
from facefuse_lib.studies.results import Study
from facefuse_lib.viz.charts import interval_figure, make_vertical_line
from facefuse_lib.viz.explorer import Control, explore, show
from facefuse_lib.viz.faces import face_picture
from facefuse_lib.viz.panels import Panels
from facefuse_lib.viz.theme import (
    BLUE,
    GENUINE,
    GREY,
    IMPOSTOR,
    ORANGE,
    figure,
)

ProbeDetails = tuple[pd.DataFrame, Mapping[str, Scores]]
"""For one probe: a table with one column per matcher, and each matcher's normalised scores."""


def show_rule_ranking(rates: pd.Series, rules: Sequence[str], best_matcher: str) -> None:
    """Show `rules` sorted by accuracy, with a line at the accuracy of `best_matcher`."""
    sorted_rates = 100 * rates[rules].sort_values(ascending=False)
    title = f"Dotted line: {best_matcher}, the best single matcher"
    min_rate = min(90, sorted_rates.min(), 100 * rates[best_matcher])
    show(
        plot_accuracy_dots(
            sorted_rates.to_dict(), title, 100 * rates[best_matcher], min_rate=min_rate
        ),
        f"Ten rules, from {sorted_rates.index[0]} at the top to {sorted_rates.index[-1]} at the "
        "bottom. A line marks the best single matcher.",
    )


def explore_probe_decisions(
    study: Study, examples: Mapping[str, tuple[int, int, ProbeDetails]], rules: Sequence[str]
) -> None:
    """Explore each matcher's and rule's scores for a probe, identified by its fold and row."""
    references = {study.truth[n]: face for n, face in study.faces.items() if n not in study.probes}
    correct = {rule: study.hits(rule) for rule in rules}

    def draw(case: str) -> Panels:
        fold, row, (matcher_table, normalised) = examples[case]
        subject_id = study.subjects[row]
        non_mates = [name for name in study.identities if name != subject_id]
        fused = pd.DataFrame(
            {rule: study.scores(rule, fold).similarity[row] for rule in rules}, study.identities
        )
        top_non_mate = str(fused["SUM"][non_mates].fillna(-np.inf).idxmax())
        rule_table = pd.DataFrame(
            {"mate": fused.loc[subject_id], "top non-mate": fused.loc[non_mates].max()}
        ).map("{:.3f}".format)
        symbols = {0: "✗", 1: "✓"}
        rule_table["result"] = [symbols.get(correct[rule][fold, row], "tie") for rule in rules]
        groups = [
            ("non-mates", non_mates, {"color": GREY, "size": 4}),
            (
                "top non-mate in SUM",
                [top_non_mate],
                {"color": IMPOSTOR, "size": 12, "symbol": "diamond"},
            ),
            ("mate", [subject_id], {"color": GENUINE, "size": 10}),
        ]
        traces = [
            go.Scatter(
                x=np.ravel(
                    [scores.select(identities=identities).values for scores in normalised.values()]
                ),
                y=np.repeat(list(normalised), len(identities)),
                mode="markers",
                marker=marker,
                name=name,
            )
            for name, identities, marker in groups
        ]
        plot = figure(*traces, x="Normalised similarity", xaxis_range=[0, 1.05], height=220)
        return [
            face_picture(study.faces[study.probes[row]], f"Probe, fold E{fold + 1}", 90),
            face_picture(references[subject_id], f"Mate: {subject_id}", 90),
            face_picture(references[top_non_mate], f"Non-mate: {top_non_mate}", 90),
            plot.update_yaxes(autorange="reversed"),
            matcher_table,
            rule_table,
        ]

    explore(
        draw,
        alt="A probe, its mate and its strongest non-mate; each matcher's scores, choice and "
        "reliability; and the score and outcome under each of the ten rules.",
        case=Control(examples, "Probe"),
    )


def show_results(table: pd.DataFrame, groups: Sequence[list[str]], published: pd.Series) -> None:
    """Show each of the `groups` of rows of `Study.table` as a table, with the published means."""
    text = table.assign(paper=100 * published, ours=table["rank-1"])
    text = text.map("{:.1f}".format, na_action="ignore")
    text["95% interval"] = text["low"] + "–\N{WORD JOINER}" + text["high"]
    show(
        [text.loc[names, ["paper", "ours", "95% interval"]] for names in groups],
        "Rank-1 accuracy of each method: the paper's mean, our mean and its confidence interval.",
    )


def show_errors_by_fold(is_error: np.ndarray) -> None:
    """Plot each error by fold and probe. `is_error` has shape (folds, probes)."""
    folds, probes = np.nonzero(is_error[:, np.argsort(-is_error.sum(axis=0), kind="stable")])
    names = [f"E{number + 1}" for number in range(len(is_error))]
    plot = figure(
        go.Scatter(x=probes + 1, y=folds, mode="markers", marker={"symbol": "x", "size": 11}),
        x="Probes with at least one error",
        yaxis={"tickvals": list(range(len(is_error))), "ticktext": names},
        height=190,
    )
    show(plot, "Errors by probe and fold. Many form columns: one probe fails repeatedly.")


def show_published_and_simulated(
    published: Mapping[str, Interval], simulated: Mapping[str, Interval]
) -> None:
    """Show each method's published and simulated accuracy, with confidence intervals."""
    limits = [
        100 * min(interval.low for interval in [*published.values(), *simulated.values()]) - 1,
        101,
    ]
    show(
        [
            interval_figure(published, title="The paper (3D_RMA)", xaxis_range=limits),
            interval_figure(simulated, title="Ours (simulated)", xaxis_range=limits),
        ],
        "Accuracy with 95% intervals for four matchers and ten rules, in the paper and in "
        "simulation. In both studies the nine parallel rules' intervals all overlap.",
    )


def show_published_counts(by_fold: pd.DataFrame) -> None:
    """Show the published counts of identified probes, with one row per method."""
    show(
        by_fold.T.assign(total=by_fold.sum()),
        "How many probes each of the paper's methods identified in each fold, and in all.",
    )


def show_error_rate_intervals(intervals: Mapping[str, Mapping[str, MetricInterval]]) -> None:
    """Show a table of `intervals` in percent, with one column per system and one row per rate."""
    cells = {
        system: {
            metric: f"{100 * rate.estimate:.1f} ({100 * rate.low:.1f}–{100 * rate.high:.1f})"
            for metric, rate in rates.items()
        }
        for system, rates in intervals.items()
    }
    show(pd.DataFrame(cells), "Two systems' FMR, FNMR and EER, each with a confidence interval.")


def show_replications(rates: pd.DataFrame) -> None:
    """Show recorded accuracies in percent, with one row per seed and one column per method."""
    show(
        plot_accuracy_by_seed(rates),
        "Every method's accuracy on five sets of people. The parallel rules are above the single "
        "matchers, and SF is level with PC. Each method varies by a few points between the sets.",
    )


def show_pairwise_tests(p_values: Mapping[tuple[str, str], float], level: float) -> None:
    """Plot pairwise tests. Each key of `p_values` is (more accurate rule, less accurate rule)."""
    categories = {
        "any pair": (np.inf, {"color": GREY, "size": 5}),
        f"p < {level:g}": (level, {"color": ORANGE, "size": 13, "symbol": "circle-open"}),
        f"p < {level:g}/{len(p_values)}": (
            level / len(p_values),
            {"color": BLUE, "size": 16, "symbol": "square"},
        ),
    }
    plot = figure(
        x="Less accurate rule",
        y="More accurate rule",
        yaxis_autorange="reversed",
    )
    for name, (limit, marker) in categories.items():
        pairs = [pair for pair, p in p_values.items() if p < limit]
        plot.add_scatter(
            x=[worse for _, worse in pairs],
            y=[better for better, _ in pairs],
            text=[f"p = {p_values[pair]:.4f}" for pair in pairs],
            mode="markers",
            marker=marker,
            name=name,
        )
    show(
        plot,
        "A triangle of paired tests. The significant results lie mostly in the last two columns.",
    )


def show_claim_tests(
    claims: Mapping[str, tuple[str, str]],
    tests: Mapping[str, PairedTest],
    outcomes: Mapping[str, str],
    other_studies: Mapping[str, pd.Series],
) -> None:
    """Show each claim's accuracy difference and outcome, and the difference in `other_studies`."""
    rows = {}
    for text, (first, second) in claims.items():
        cells = {"verdict": outcomes[text], "this run": format_paired_test(tests[text])["points"]}
        for name, rates in other_studies.items():
            cells[name] = f"{100 * (rates[first] - rates[second]):+.1f}"
        rows[f"{text} ({first} − {second})"] = cells
    show(pd.DataFrame(rows).T, "The paper's claims, each with a verdict and three differences.")


def show_accuracy_by_support(rates: pd.DataFrame, case_counts: pd.Series) -> None:
    """Show each rule's (column's) accuracy by number of correct matchers (rows), with counts."""
    table = (100 * rates.T).map("{:.0f}".format)
    table.loc["decisions"] = case_counts
    show(
        table.rename(columns="{:.0f} right".format),
        "With three or four matchers right, only CV-A and SF make many errors. With one right, "
        "the plain votes make the most.",
    )


def explore_ensembles(
    gains: Mapping[str, Mapping[str, Interval]], best_matchers: Mapping[str, str], start: str
) -> None:
    """Explore each rule's gain in accuracy over the best matcher of each ensemble."""
    all_gains = 100 * np.array([gain for by_rule in gains.values() for gain in by_rule.values()])

    def draw(ensemble: str) -> Panels:
        return interval_figure(
            gains[ensemble],
            title=f"Best member: {best_matchers[ensemble]}",
            x="Gain in rank-1 accuracy (points)",
            xaxis_range=[all_gains.min() - 1, all_gains.max() + 1],
            shapes=[make_vertical_line(0, dash="dash")],
        )

    explore(
        draw,
        alt="Each rule's gain over the best member of a chosen ensemble, with paired intervals.",
        ensemble=Control(gains, "Matchers", start=start),
    )


def explore_scanners(rates: Mapping[str, pd.DataFrame]) -> None:
    """Explore each scanner's accuracies in percent: one row per seed, and one column per method."""
    limits = [min(table.to_numpy().min() for table in rates.values()) - 1, 100]
    explore(
        lambda scanner: plot_accuracy_by_seed(rates[scanner], xaxis_range=limits),
        alt="With bumps, SUM is above every other method. With warps, all improve, and "
        "regularised LDA alone is above SUM.",
        scanner=Control(rates, "Scanner"),
    )


def show_better_matcher(intervals: Mapping[str, Interval]) -> None:
    """Show the accuracies of SurfaceFit and of the fusions that it is compared with."""
    show(
        interval_figure(intervals),
        "SurfaceFit alone is more accurate than the sum of four matchers. Neither fusion of all "
        "five is more accurate than SurfaceFit.",
    )


def show_independent_evidence(
    intervals: Mapping[str, Interval], tests: Mapping[str, PairedTest]
) -> None:
    """Show matchers and fusions on real scans, and each fusion's test against its best member."""
    show(
        [interval_figure(intervals), tabulate_tests(tests)],
        "The sum of three shape matchers is below the best of them. The fusion of shape and "
        "colour is above both of its members.",
    )
