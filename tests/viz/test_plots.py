import io
import subprocess
import sys
from itertools import combinations, pairwise

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtri
from sklearn.metrics import det_curve

from facefuse_lib import InputError, Scores
from facefuse_lib.scores import Comparisons
from facefuse_lib.studies.rules import SCORE_RULES
from facefuse_lib.viz import (
    cmc_figure,
    det_figure,
    plot_cmc,
    plot_det,
    plot_roc,
    plot_score_distributions,
)
from facefuse_lib.viz.theme import STYLES, assign_curve_styles

PAIRS = Comparisons([0.9, 0.6, 0.4, 0.2], [0.5, 0.3])
CMC = np.array([0.5, 0.75, 1])
MATCHER_NAMES = ["face-C", "face-G", "finger-left", "finger-right"]
CURVE_PLOTS = [(plot_det, PAIRS), (plot_roc, PAIRS), (plot_cmc, CMC)]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def make_gaussian_comparisons(genuine_count, impostor_count):
    rng = np.random.default_rng(0)
    return Comparisons(rng.normal(3, 1, genuine_count), rng.normal(size=impostor_count))


def get_points(line):
    return {tuple(point) for point in np.round(line.get_xydata(), 6).tolist()}


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def render(ax, file_format):
    buffer = io.BytesIO()
    ax.figure.savefig(buffer, format=file_format)
    return buffer.getvalue()


@pytest.mark.parametrize(("polarity", "sign"), [("similarity", 1), ("distance", -1)])
def test_det_and_roc_match_hand_computed_percentages(polarity, sign):
    pairs = Comparisons(sign * PAIRS.genuine, sign * PAIRS.impostor, polarity)
    expected = {(100, 0), (100, 25), (50, 25), (50, 50), (0, 50), (0, 75), (0, 100)}
    assert get_points(plot_det(pairs).lines[0]) == expected
    assert get_points(plot_roc(pairs).lines[0]) == {(fmr, 100 - fnmr) for fmr, fnmr in expected}


def test_det_matches_scikit_learn_and_interactive_chart():
    pairs = make_gaussian_comparisons(300, 3000)
    ax = plot_det({"A": pairs})
    deviates = ax.transScale.transform(ax.lines[0].get_xydata())
    trace = det_figure({"A": pairs}).data[0]
    np.testing.assert_allclose(deviates, np.c_[trace.x, trace.y], atol=1e-6)
    labels = np.repeat([1, 0], [300, 3000])
    fmr, fnmr, _ = det_curve(labels, np.append(pairs.genuine, pairs.impostor))
    expected = ndtri(np.clip(np.c_[fmr, fnmr], 1e-9, 1))
    corners = expected[np.flatnonzero(np.diff(fnmr))]
    assert len(corners) > 50
    assert np.abs(corners[:, None] - deviates).max(axis=2).min(axis=1).max() <= 0.01


def test_cmc_starts_at_rank_one_and_stops_at_ranks():
    assert get_points(plot_cmc(CMC, ranks=2).lines[0]) == {(1, 50), (2, 75)}


def test_score_distributions_count_failures_in_denominator_and_legend():
    ax = plot_score_distributions(Comparisons([3, 4, 1, np.nan], [0, 1]), bins=2)
    assert [patch.get_data().values.tolist() for patch in ax.patches] == [[25, 50], [100, 0]]
    assert get_legend_labels(ax) == ["Genuine (1 failed)", "Impostor"]


def test_det_labels_rates_as_far_and_frr_if_comparisons_failed():
    assert "non-match" in plot_det(PAIRS).get_ylabel()
    assert "reject" in plot_det(Comparisons([2, np.nan], [1, 3])).get_ylabel()


@pytest.mark.parametrize("error_count", [1, 50, 500, 900])
def test_det_limits_contain_equal_error_point(error_count):
    scores = np.arange(1000.0)
    ax = plot_det(Comparisons(scores + 1000.5 - 2 * error_count, scores))
    for low, high in (ax.get_xlim(), ax.get_ylim()):
        assert low <= error_count / 10 < high


def test_det_legend_marks_error_free_method():
    ax = plot_det({"A": PAIRS, "B": Comparisons([3, 4], [1, 2, 2])})
    assert get_legend_labels(ax) == ["A", "B (EER = 0)"]


@pytest.mark.parametrize(("plot", "data"), CURVE_PLOTS)
def test_repeated_calls_share_axes_and_legend(plot, data):
    _, ax = plt.subplots()
    assert plot({"first": data}, ax=ax) is ax
    plot({"second": data}, ax=ax)
    assert len(plt.get_fignums()) == 1
    assert get_legend_labels(ax) == ["first", "second"]
    assert ax.lines[0].get_marker() != ax.lines[1].get_marker()


def test_method_names_and_titles_are_literal_text():
    names = ["_baseline", r"$5 \or$ 6"]  # The second is a syntax error as mathematics.
    with plt.rc_context({"svg.fonttype": "none"}):
        det = render(plot_det(dict.fromkeys(names, PAIRS)), "svg").decode()
        histogram = render(plot_score_distributions(PAIRS, title=names[1]), "svg").decode()
    assert all(f">{name}</text>" in det for name in names)
    assert f">{names[1]}</text>" in histogram


def test_pdf_is_small_and_embeds_truetype_fonts():
    ax = plot_det({"A": make_gaussian_comparisons(100_000, 1_000_000)})
    pdf = render(ax, "pdf")
    assert len(pdf) < 40_000
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    assert plt.rcParams["pdf.fonttype"] == plt.rcParamsDefault["pdf.fonttype"]
    for axis in (ax.xaxis, ax.yaxis):
        low, high = axis.get_view_interval()
        labels = zip(axis.get_ticklocs(), axis.get_ticklabels(), strict=True)
        boxes = [label.get_window_extent() for tick, label in labels if low <= tick <= high]
        assert not any(first.overlaps(second) for first, second in pairwise(boxes))


@pytest.mark.parametrize(("plot", "data"), CURVE_PLOTS)
def test_many_methods_fit_one_column_and_differ_in_greyscale(plot, data):
    names = [*MATCHER_NAMES, *SCORE_RULES]
    ax = plot(dict.fromkeys(names, data))
    ax.figure.draw_without_rendering()
    legend_box = ax.get_legend().get_window_extent()
    assert ax.figure.get_figwidth() == 3.4
    assert ax.figure.bbox.count_contains(legend_box.corners()) == 4
    assert legend_box.y1 <= ax.xaxis.label.get_window_extent().y0
    assert min(ax.bbox.size) / ax.figure.dpi > 2
    greyscale_styles = {
        (line.get_marker(), line.get_markerfacecolor() == "white", line.is_dashed(), dash)
        for line, (_, _, dash) in zip(ax.lines, assign_curve_styles(names).values(), strict=True)
    }
    assert len(greyscale_styles) == len(names)


def test_predefined_styles_render():
    for name, (colour, _, _) in STYLES.items():
        assert plot_cmc({name: CMC}).lines[0].get_color() == colour
        plt.close()


def test_method_has_one_style_in_cmc_and_det():
    cmc_names = [*MATCHER_NAMES, *SCORE_RULES, "custom rule"]
    det_names = [name for name in cmc_names if not name.startswith(("CV", "BC", "HC"))]
    cmc_traces = {t.name: t for t in cmc_figure(dict.fromkeys(cmc_names, CMC)).data}
    det_traces = det_figure(dict.fromkeys(det_names, PAIRS)).data
    det_lines = plot_det(dict.fromkeys(det_names, PAIRS)).lines
    for trace, line in zip(det_traces, det_lines, strict=True):
        assert trace.line == cmc_traces[trace.name].line
        assert trace.marker.symbol == cmc_traces[trace.name].marker.symbol
        assert line.get_color() == trace.line.color


def test_all_methods_fixes_subset_styles():
    expected = plot_cmc({"A": CMC, "B": CMC}).lines[1].get_color()
    assert plot_det({"B": PAIRS}, all_methods=["A", "B"]).lines[0].get_color() == expected
    assert det_figure({"B": PAIRS}, all_methods=["A", "B"]).data[0].line.color == expected


@given(st.lists(st.sampled_from([*STYLES, *"abcdefghijkl"]), unique=True, max_size=20))
def test_assign_curve_styles_gives_distinct_lines_and_markers(names):
    for first, second in combinations(assign_curve_styles(names).values(), 2):
        assert (first.colour, first.dash) != (second.colour, second.dash)
        assert (first.marker, first.dash) != (second.marker, second.dash)


@pytest.mark.parametrize(
    ("plot", "arguments", "named_value"),
    [
        (plot_det, [{"face": np.ones(3)}], "'face'.*ndarray"),
        (plot_roc, [{}], "methods"),
        (plot_cmc, [{"face": [50, 100]}], "'face'.*50"),
        (plot_cmc, [Scores.similarities([1, 0])], "Scores"),
        (plot_cmc, [{"face": PAIRS}], "(?s)'face'.*Comparisons"),
        (plot_cmc, ["face"], "'face'"),
        (plot_cmc, [CMC, 0], "ranks=0"),
        (plot_score_distributions, [{"face": PAIRS}], "pairs.*dict"),
    ],
)
def test_plots_reject_invalid_input_before_creating_figure(plot, arguments, named_value):
    with pytest.raises(InputError, match=named_value):
        plot(*arguments)
    assert not plt.get_fignums()


def test_plots_need_neither_plotly_nor_ipython(tmp_path):
    program = (
        "import sys\n"
        "from facefuse_lib.scores import Comparisons\n"
        "from facefuse_lib.viz import plot_det\n"
        "plot_det(Comparisons([2, 4], [1, 3, 3])).figure.savefig(sys.argv[1])\n"
        "print(*sys.modules)"
    )
    path = tmp_path / "det.pdf"
    modules = subprocess.check_output([sys.executable, "-c", program, path], text=True).split()
    assert not {"plotly", "IPython"} & set(modules)
    assert path.read_bytes().startswith(b"%PDF")
