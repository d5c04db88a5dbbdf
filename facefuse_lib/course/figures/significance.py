"""Paired tests and replications on several seeds, for the chapters that compare methods."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from facefuse_lib.evaluation.uncertainty import PairedTest
from facefuse_lib.viz.theme import BLUE, GREY, figure


def format_paired_test(test: PairedTest) -> dict[str, str]:
    """Format one test as table cells. Four decimals show its minimum p-value, 0.0001."""
    (difference, low, high), p_value = test
    return {
        "points": f"{100 * difference:+.1f}",
        "95% interval": f"{100 * low:+.1f} to {100 * high:+.1f}",
        "p": f"{p_value:.4f}",
    }


def tabulate_tests(tests: Mapping[str, PairedTest]) -> pd.DataFrame:
    """Return a table with one row of `format_paired_test` per test."""
    return pd.DataFrame({name: format_paired_test(test) for name, test in tests.items()}).T


def plot_accuracy_by_seed(rates: pd.DataFrame, **layout: Any) -> go.Figure:
    """Return a dot plot of `rates` in percent: one row per seed, and one column per method."""
    means = rates.mean()
    labels = [f"{name}: {mean:.1f}" for name, mean in means.items()]
    seed_trace = go.Scatter(
        x=rates.to_numpy().ravel(),
        y=np.tile(labels, len(rates)),
        name="one set of people",
        mode="markers",
        marker={"color": GREY, "symbol": "circle-open", "size": 8},
    )
    mean_trace = go.Scatter(
        x=means.to_numpy(),
        y=labels,
        name="mean",
        mode="markers",
        marker={"color": BLUE, "symbol": "diamond", "size": 10},
    )
    return figure(
        seed_trace,
        mean_trace,
        x="Rank-1 accuracy (%)",
        yaxis={"autorange": "reversed", "dtick": 1},
        height=100 + 24 * len(labels),
        **layout,
    )
