"""Detecting scores that are no real comparisons: self-comparisons and undeclared failure codes."""

from collections.abc import Iterator

import numpy as np

from facefuse_lib.data.readers.score_reading import ReadOptions
from facefuse_lib.errors import InputError
from facefuse_lib.scores import polarity_sign

MIN_CLUSTER_SIZE = 5  # This many perfect genuine scores suggest self-comparisons.
SYMMETRY_SAMPLE_SIZE = 500  # Rows and columns.
SELF_COMPARISON_REMEDY = (
    "Exclude them with --self-comparisons drop; if the samples differ, give keep."
)
SINGLE_SET_MESSAGE = (
    "it seems to compare one set of samples with itself, so its best scores are self-comparisons. "
    "Give each sample's subject id on both sides or with --ids FILE; or, if the samples differ, "
    "give --self-comparisons keep."
)


def reject_single_set(values: np.ndarray, options: ReadOptions) -> None:
    """Reject a matrix whose rows and columns are the same samples, whatever their ids."""
    similarities = polarity_sign(options.polarity) * values
    if options.self_comparisons != "keep" and _is_single_set(similarities):
        raise InputError(SINGLE_SET_MESSAGE)


def detect_self_comparisons(
    values: np.ndarray, is_genuine: np.ndarray, options: ReadOptions
) -> np.ndarray:
    """Return a mask of the self-comparisons to drop, going by the score distribution alone.

    They form a spike at the best score, as do a failure code that outranks real scores and a
    matcher that saturates. A spike is therefore rejected until `options` says what it is.
    """
    sign = polarity_sign(options.polarity)
    no_scores = np.zeros(values.shape, dtype=bool)
    similarities = sign * values
    is_valid = ~np.isnan(values)
    best = float(np.nanmax(similarities))
    below_best = similarities[similarities < best]
    genuine = similarities[is_genuine & is_valid]
    impostor = similarities[~is_genuine & is_valid]
    lower_impostor = impostor[impostor < best]
    if not genuine.size or not lower_impostor.size:
        return no_scores
    if np.median(genuine) < np.median(lower_impostor, overwrite_input=True):
        return no_scores  # The study reports the likelier cause: the wrong polarity.
    if len(np.unique(below_best[:: 1 + len(below_best) // 1000])) < 10:
        return no_scores  # Votes and ranks are tied by construction.
    spread = below_best.std()
    best_score = sign * best + 0  # Adding 0 turns -0 into 0.
    if options.failure_code is None or not np.isnan(options.failure_code):
        is_zero_distance = sign < 0 and best == 0 and not options.self_comparisons
        is_outlier = is_zero_distance and _has_outliers_at(best, genuine)
        if is_outlier or _resembles_failure_code(best, below_best, spread, impostor, sign):
            raise InputError(
                f"its best score, {best_score:.15g}, is an outlier like a failure code, and would "
                f"rank first. Give --failure-code={best_score:.15g}, or --failure-code=nan if it "
                "is a score."
            )
    for lower_bound, is_anomalous in _find_top_clusters(genuine, impostor, best, spread):
        cluster_size = int(np.sum(genuine >= lower_bound))
        if options.self_comparisons == "drop" and cluster_size > 1:
            return is_genuine & (similarities >= lower_bound)
        if not options.self_comparisons and cluster_size >= MIN_CLUSTER_SIZE and is_anomalous:
            raise InputError(
                f"{cluster_size:,} genuine scores form a separate cluster near {best_score:.4g}, "
                f"as when a sample is compared with itself. {SELF_COMPARISON_REMEDY}"
            )
    return no_scores


def is_symmetric(square: np.ndarray, tolerance: float = 0.2) -> bool:
    """Return whether a matrix's triangles agree within `tolerance` of their standard deviation.

    Two captures per subject, even by a laser, differ by about twice the default or more.
    """
    square = square[:SYMMETRY_SAMPLE_SIZE, :SYMMETRY_SAMPLE_SIZE]
    is_valid = np.triu(~np.isnan(square + square.T), 1)
    upper = square[is_valid]
    lower = square.T[is_valid]
    return upper.size >= 10 and np.std(upper - lower) < tolerance * np.std(upper)


def _is_single_set(similarities: np.ndarray) -> bool:
    """Return whether a matrix is symmetric once each row is aligned with its best column."""
    if len(similarities) > similarities.shape[1]:
        similarities = similarities.T
    row_count, column_count = similarities.shape
    if column_count >= 2 * row_count:  # The best of several samples may be nearly a duplicate.
        return False
    best_columns = np.nan_to_num(similarities, nan=-np.inf).argmax(axis=1)
    _, rows = np.unique(best_columns, return_index=True)
    if len(rows) > 0.9 * row_count:
        rows = rows[:SYMMETRY_SAMPLE_SIZE]
        return is_symmetric(similarities[np.ix_(rows, best_columns[rows])])
    return row_count == column_count and is_symmetric(similarities, tolerance=1e-4)


def _resembles_failure_code(
    best: float, below_best: np.ndarray, spread: float, impostor: np.ndarray, sign: float
) -> bool:
    """Return whether the best similarity is an outlier. `sign` converts it back to a score."""
    tied_count = int(np.sum(impostor == best))
    near_count = int(np.sum(impostor > best - spread / 2)) - tied_count
    is_integer = best % 1 == 0
    second_best = below_best.max()
    # One impostor may rank first by chance, but not with a distance of exactly 0.
    is_spike = is_integer and tied_count > max(near_count, 0 if sign < 0 and best == 0 else 1)
    is_negative_distance = sign < 0 and best > 0 >= second_best
    min_margin = (1 if tied_count else 3) * np.ptp(below_best)
    is_remote = best - second_best > min_margin and sign * best not in (0, 1)
    return is_spike or ((is_integer or tied_count > 0) and (is_negative_distance or is_remote))


def _has_outliers_at(best: float, genuine: np.ndarray) -> bool:
    """Return whether a few genuine scores, too few for a cluster, are isolated at `best`."""
    others = genuine[genuine < best]
    is_small_cluster = 0 < genuine.size - others.size < min(MIN_CLUSTER_SIZE, genuine.size / 10)
    return is_small_cluster and best - others.max() > 2 * others.std()


def _find_top_clusters(
    genuine: np.ndarray, impostor: np.ndarray, best: float, spread: float
) -> Iterator[tuple[float, bool]]:
    """Yield the lower bound of each isolated cluster at the top, and whether it is suspect."""
    for width, margin, perfect_scores in (
        (spread / 1000, spread / 10, (0, 1)),  # Exact.
        (spread / 1000, spread / 3, (100,)),  # Percentages often saturate, so need more margin.
        (spread / 4, spread, (0, 1)),  # Noisy.
    ):
        cluster = genuine[genuine >= best - width]
        nearby_count = sum(np.count_nonzero(x >= best - margin) for x in (genuine, impostor))
        if nearby_count < 1.1 * cluster.size:
            is_perfect = min(abs(abs(best) - score) for score in perfect_scores) < width
            # A cluster of nearly all genuine scores may be a good matcher's, unless it is constant.
            is_atypical = np.ptp(cluster) <= spread / 1000 or cluster.size < 0.9 * genuine.size
            yield best - width, (is_perfect or cluster.size == genuine.size) and is_atypical
    # Some matchers give each sample a different self-score, far above any genuine score.
    if genuine.size >= 20:
        ordered = np.sort(genuine)
        lower, upper = np.split(ordered, [np.diff(ordered).argmax() + 1])
        separation = upper[0] - max(lower[-1], impostor.max())
        if lower.size >= upper.size and separation > 3 * lower.std():
            yield upper[0], np.median(lower) > np.quantile(impostor, 0.75)
