"""An independent solution of every homework question, from the sheet's text and data alone.

`SOLVERS` maps a question's title to its solver, which takes the text, the table and the data.
None shares code with the question generators, and the library is used only to register scans.
"""

import re
from itertools import product

import numpy as np
from scipy import linalg, optimize, stats
from scipy.spatial.distance import cdist

from facefuse_lib import Scan
from facefuse_lib.registration import reference_face, register

REFERENCE_FACE = reference_face()


def parse_numbers(text):
    return np.array([float(x) for x in re.findall(r"[-+]?\d+\.?\d*", text)])


def solve_question(markdown, data, solver=None):
    title, _, *lines = filter(None, markdown.split("\n"))
    rows = [line.split("|", 2)[2].replace("–", "0") for line in lines if line.startswith("|")]
    table = np.array([parse_numbers(row) for row in rows[2:]])
    text = "\n".join(line for line in lines if not line.startswith("|"))
    text = re.sub(r"`\w+`", "", text)  # The digits in a variable's name are not data.
    data = [np.array([*map(int, x.values())]) if isinstance(x, dict) else x for x in data]
    solver = solver or SOLVERS[title.partition(". ")[2]]
    return float(solver(text, table, *(getattr(x, "values", x) for x in data)))


def split_scores(scores, truth):
    genuine = truth[:, None] == np.arange(scores.shape[1])
    return scores[genuine], scores[~genuine]


def find_threshold(impostor, percent):
    return np.sort(impostor)[::-1][int(len(impostor) * percent) // 100]


def compute_hits(scores, truth):
    best = scores == scores.max(axis=1, keepdims=True)
    return best[range(len(truth)), truth] / best.sum(axis=1)


def compute_reliability(row):
    row = np.sort(row)
    k = max(range(len(row) // 2, len(row)), key=lambda rank: row[rank] - row[rank - 1])
    return (row[1] - row[0]) / (row[k - 1] - row[0])


def compute_wilson_interval(successes, trials):
    return stats.binomtest(int(successes), int(trials)).proportion_ci(method="wilson")


def compute_lbp_codes(image, radius=1):
    rows, columns = np.indices(image.shape)
    offsets = [(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)]
    positions = [
        (rows + radius * row_offset, columns + radius * column_offset)
        for row_offset, column_offset in offsets
    ]
    neighbours = [
        image.flat[np.ravel_multi_index(position, image.shape, mode="clip")]
        for position in positions
    ]
    return sum(2**k * (neighbour >= image) for k, neighbour in enumerate(neighbours))


def compute_chi_square(first, second):
    return sum((a - b) ** 2 / (a + b) for a, b in zip(first, second, strict=True) if a + b)


# Week 1


def solve_threshold_cost(text, _):
    (threshold,), genuine, impostor, (cost_ratio,), _ = map(parse_numbers, text.split("\n"))
    return cost_ratio * np.mean(impostor <= threshold) + np.mean(genuine > threshold)


def solve_stereo_baseline(text, _):
    focal, _, subpixel_steps, z, step = parse_numbers(text)
    return optimize.brentq(
        lambda b: focal * b / (focal * b / z - 1 / subpixel_steps) - z - step, 5, 1000
    )


def solve_icp_steps(text, _):
    model, scan = parse_numbers(text).reshape(2, 4)
    for _ in range(2):
        correspondences = np.array([min(model, key=lambda m: abs(m - x)) for x in scan])
        scan = scan + correspondences.mean() - scan.mean()
    return sum((correspondences - scan) ** 2)


def solve_threshold_transfer(text, _, development, development_truth, evaluation, truth):
    threshold = find_threshold(
        split_scores(-development, development_truth)[1], *parse_numbers(text)
    )
    return np.mean(split_scores(-evaluation, truth)[0] <= threshold)


def solve_watch_list(text, _, scores, truth):
    is_mated = truth < scores.shape[1]
    threshold = find_threshold(scores[~is_mated].max(axis=1), parse_numbers(text)[0])
    return 1 - np.mean(
        compute_hits(scores[is_mated], truth[is_mated]) * (scores[is_mated].max(axis=1) > threshold)
    )


def solve_nose_tip(text, _, points):
    # Reversing the points changes the subsample and the order of summation.
    motion = register(Scan(points[::-1]), REFERENCE_FACE).motion
    return np.linalg.norm(motion[:3] @ [*max(points, key=lambda point: point[2]), 1])


# Week 2


def solve_point_cloud_distance(text, table):
    lengths = np.linalg.norm(table.reshape(2, 4, 3), axis=2)
    return min(4 * (sum(row) - row[int(parse_numbers(text)[0]) - 1]) / 3 for row in lengths)


def solve_fisher_ratio(text, _):
    mean_difference = parse_numbers(text)[:2]
    within = parse_numbers(text)[2:6].reshape(2, 2)
    return linalg.eigvalsh(np.outer(mean_difference, mean_difference), within).max()


def solve_profile_offset(text, table):
    return min(np.abs(table[1] - shift - table[0]).sum() for shift in np.arange(-20, 20, 0.1))


def compute_shape_index(a, b, c):
    return 0.5 - np.arctan((a + c) / np.hypot(a - c, b)) / np.pi


def solve_shape_index(text, _):
    a, _, b, c = parse_numbers(text)[:4]
    return compute_shape_index(a, b, c)


def solve_expression_cost(text, _, *scans):
    enrolled, neutral, expressive = (register(Scan(x[::-1]), REFERENCE_FACE).points for x in scans)
    return np.sum(
        linalg.norm(expressive - enrolled, axis=1) - linalg.norm(neutral - enrolled, axis=1)
    )


def solve_lda_gain(text, _, gallery, gallery_ids, probes, truth):
    residuals = gallery - [
        gallery[gallery_ids == subject_id].mean(axis=0) for subject_id in gallery_ids
    ]
    total = np.cov(gallery.T)
    within = np.cov(residuals.T)
    regularised = within + np.diag(within).mean() * np.eye(len(within))
    spaces = linalg.eigh(total - within, regularised)[1], linalg.eigh(total)[1]
    projections = [axes[:, -int(parse_numbers(text)[0]) :] for axes in spaces]
    fisher, eigen = (
        gallery_ids[cdist(probes @ x, gallery @ x).argmin(axis=1)] == truth for x in projections
    )
    return fisher.mean() - eigen.mean()


def solve_curvature_noise(text, _, cloud, query_points, normals):
    def compute_error(point, radius):
        u, v, h = (cloud - point).T
        root = np.sqrt(np.maximum(radius**2 - u * u - v * v - h * h, 0))
        terms = np.array([u * u, u * v, v * v, u, v, u**0]) * root
        a, b, c, *slope, _ = linalg.lstsq(terms.T, h * root)[0]
        k2, k1 = linalg.eigvalsh([[2 * a, b], [b, 2 * c]], np.eye(2) + np.outer(slope, slope))
        return abs(compute_shape_index(k1, 0, k2) - 0.75)

    small, large = (
        sum(compute_error(point, radius) for point in query_points)
        for radius in parse_numbers(text)
    )
    return small / large


# Week 3


def solve_weighted_sum(text, table):
    d_min, d_max, s_min, s_max, shape_weight, photo_weight = parse_numbers(text)
    shape = np.interp(table[0], [d_min, d_max], [1, 0])
    photo = np.interp(table[1], [s_min, s_max], [0, 1])
    return max(shape_weight * shape + photo_weight * photo)


def solve_borda_count(text, table):
    return table[:, (table == 1).sum(axis=0).argmax()].sum() / min(sum(table))


def solve_reliability_vote(text, table):
    return (
        compute_reliability(table[2])
        - (compute_reliability(table[0]) + compute_reliability(table[1])) / 2
    )


def solve_normalisation_gain(
    text, _, validation_shape, validation_photo, validation_truth, shape, photo, truth
):
    fused = photo / validation_photo.std() - shape / validation_shape.std()
    return np.mean(compute_hits(fused, truth) - compute_hits(photo - shape, truth))


def solve_outlier(
    text, _, validation_shape, validation_photo, validation_truth, shape, photo, truth
):
    robust, min_max = (
        compute_hits(
            photo / scale(validation_photo.ravel()) - shape / scale(validation_shape.ravel()), truth
        )
        for scale in (stats.median_abs_deviation, np.ptp)
    )
    return np.mean(robust - min_max)


def solve_tie_breaking(text, _, *data):
    matchers = -np.array(data[:3])
    truth = data[3]
    votes = matchers == matchers.max(axis=2, keepdims=True)
    votes = votes / votes.sum(axis=2, keepdims=True)
    leaders = sum(votes) == sum(votes).max(axis=1, keepdims=True)
    support = sum(votes * np.apply_along_axis(compute_reliability, 2, -matchers)[..., None])
    return compute_hits(np.where(leaders, support, -1), truth)[leaders.sum(axis=1) > 1].mean()


# Week 4


def solve_shortlist_length(text, table):
    probes = parse_numbers(text)[0]
    percents = parse_numbers(text)[5:9]
    return max(table[0, : k + 2].sum() / probes * x / 100 for k, x in enumerate(percents))


def solve_wilson_interval(text, _):
    return compute_wilson_interval(*parse_numbers(text)[:2]).low


def solve_sign_test(text, _):
    wins, losses, _, rules = map(int, parse_numbers(text))
    return stats.binomtest(wins, wins + losses).pvalue * rules * (rules - 1) / 2


def solve_cascade(text, _, first_stage, second_stage, truth):
    ranks = first_stage.argsort(axis=1).argsort(axis=1)
    return compute_hits(
        np.where(ranks < parse_numbers(text)[0], second_stage, -np.inf), truth
    ).mean()


def solve_subject_bootstrap(text, _, hits, subject_ids):
    rates = np.array(
        [hits[subject_ids == subject_id].mean() for subject_id in np.unique(subject_ids)]
    )
    resampled_means = np.random.default_rng(0).choice(rates, (2000, len(rates))).mean(axis=1)
    return np.ptp(np.percentile(resampled_means, [2.5, 97.5])) / np.ptp(
        compute_wilson_interval(hits.sum(), len(hits))
    )


def solve_trimmed_sum(text, _, *data):
    z = stats.zscore(-np.array(data[:3]), axis=2)
    return compute_hits(z.sum(axis=0) - z.min(axis=0), data[3]).mean()


# Week 5


def solve_lbp_code(text, table):
    return compute_lbp_codes(table)[1, 1]


def solve_histogram_distance(text, table):
    return min(compute_chi_square(table[0], other) for other in table[1:])


def solve_adaboost_rounds(text, table):
    weights = table[0]
    mistakes = parse_numbers(text)[:5].astype(int) - 1
    weights[mistakes[:2]] *= 1 / weights[mistakes[:2]].sum() - 1
    return np.log(weights.sum() / weights[mistakes[2:]].sum() - 1) / 2


def solve_lighting_change(text, _, *photos):
    transitions = [
        sum((c >> k & 1) != (c >> (k + 1) % 8 & 1) for k in range(8)) for c in range(256)
    ]
    bins = np.where(np.array(transitions) <= 2, range(256), 256)
    baseline, repeat, relit = (
        np.bincount(bins[compute_lbp_codes(x)].ravel(), minlength=257) for x in photos
    )
    return compute_chi_square(baseline, relit) / compute_chi_square(baseline, repeat)


def solve_depth_noise(text, _, clean, noisy):
    unit_radius_count, large_radius_count = (
        np.sum(compute_lbp_codes(clean, int(r)) != compute_lbp_codes(noisy, int(r)))
        for r in parse_numbers(text)
    )
    return unit_radius_count / large_radius_count


def solve_joint_boosting(text, _, depth, grey, labels, weights):
    predictions = np.where(np.hstack([depth, grey]).T[:, None] <= np.arange(64)[:, None], 1, -1)
    alpha_sums = [0, 0]
    for _ in range(int(parse_numbers(text)[1])):
        edges = predictions @ (labels * weights) / weights.sum()
        best = np.unravel_index(np.abs(edges).argmax(), edges.shape)
        alpha = np.arctanh(edges[best])
        alpha_sums[int(best[0] >= depth.shape[1])] += abs(alpha)
        weights = weights * np.exp(-alpha * labels * predictions[best])
    return alpha_sums[0] / sum(alpha_sums)


# Chapters 16, 17 and 19


def solve_depth_quantisation(text, _):
    focal, step, distance, angle = parse_numbers(text)
    return focal * step / (distance * np.tan(angle * np.pi / 180))


def solve_cohort_normalisation(text, table):
    return max(table[4] - parse_numbers(text)[0] * table[:4].sum(axis=0) / 3)


def solve_false_alarms(text, _):
    size_a, size_b, _, one_in_a, _, one_in_b = parse_numbers(text)
    return 1 - stats.binom.pmf(0, size_a, 1 / one_in_a) * stats.binom.pmf(0, size_b, 1 / one_in_b)


def solve_pose_breakdown(text, _, scores, truth, yaw):
    is_rotated = abs(yaw) > parse_numbers(text)[-1]
    is_scored = is_rotated & ~np.isnan(scores[:, 0])
    return compute_hits(-scores[is_scored], truth[is_scored]).sum() / is_rotated.sum()


def solve_group_fmr(text, _, scores, truth):
    group, percent = map(int, parse_numbers(text))
    threshold = find_threshold(split_scores(scores, truth)[1], percent)
    return np.mean(split_scores(scores[truth < group, :group], truth[truth < group])[1] > threshold)


def solve_presentation_attack(
    text, _, shape, photo, truth, attack_shape, attack_photo, claimed_ids
):
    bona_fide = stats.zscore(shape, axis=None), stats.zscore(photo, axis=None)
    attacks = stats.zmap(attack_shape, shape, axis=None), stats.zmap(attack_photo, photo, axis=None)
    sum_accepts, minimum_accepts = (
        split_scores(rule(*attacks), claimed_ids)[0]
        > find_threshold(split_scores(rule(*bona_fide), truth)[1], 1)
        for rule in (np.add, np.minimum)
    )
    return sum_accepts.mean() - minimum_accepts.mean()


# Chapters 20 and 21


def solve_majority_frr(text, table):
    accept_rates = (1 - table[0] / 100) * (1 - table[1] / 100)
    return sum(
        np.where(outcome, accept_rates, 1 - accept_rates).prod()
        for outcome in product([0, 1], repeat=3)
        if sum(outcome) < 2
    )


def solve_second_source(text, _, face_a, face_b, finger, truth):
    def compute_fnmr(*matchers):
        fused = sum(x / split_scores(x, truth)[1].std() for x in matchers)
        genuine, impostor = split_scores(fused, truth)
        return np.mean(genuine <= find_threshold(impostor, 1))

    return compute_fnmr(face_a, face_b) - compute_fnmr(face_a, finger)


def solve_margin_loss(text, table):
    scale, margin = parse_numbers(text)
    own, *others = table[0]
    return np.log1p(sum(np.exp(scale * (other - own + margin)) for other in others))


def solve_triplet_loss(text, table):
    margin = parse_numbers(text)[-1]
    return sum(max(0, (p - n) * (p + n) + margin) for p, n in table.T) / 4


def solve_cosine_gain(text, _, gallery, probes, truth):
    cosine, euclidean = (
        compute_hits(-cdist(probes, gallery, metric), truth) for metric in ("cosine", "euclidean")
    )
    return np.mean(cosine - euclidean)


SOLVERS = {
    "The cost of a threshold": solve_threshold_cost,
    "The baseline of a depth camera": solve_stereo_baseline,
    "Two steps of ICP": solve_icp_steps,
    "A threshold on new subjects": solve_threshold_transfer,
    "Open-set identification": solve_watch_list,
    "Locating the nose tip": solve_nose_tip,
    "Point cloud distance with a hole": solve_point_cloud_distance,
    "Fisher's criterion": solve_fisher_ratio,
    "A profile with a depth offset": solve_profile_offset,
    "The shape index of a patch": solve_shape_index,
    "The effect of an expression": solve_expression_cost,
    "LDA against PCA": solve_lda_gain,
    "Curvature under noise": solve_curvature_noise,
    "A weighted sum": solve_weighted_sum,
    "Consensus vote and Borda count": solve_borda_count,
    "Voting by reliability": solve_reliability_vote,
    "The FRR of a majority decision": solve_majority_frr,
    "The gain from normalisation": solve_normalisation_gain,
    "Normalisation with an outlier": solve_outlier,
    "Tie-breaking by reliability": solve_tie_breaking,
    "Choosing a second source": solve_second_source,
    "The length of a shortlist": solve_shortlist_length,
    "A confidence interval for an accuracy": solve_wilson_interval,
    "McNemar's test with multiple comparisons": solve_sign_test,
    "A two-stage cascade": solve_cascade,
    "A bootstrap over subjects": solve_subject_bootstrap,
    "A trimmed sum rule": solve_trimmed_sum,
    "A local binary pattern": solve_lbp_code,
    "The chi-square distance": solve_histogram_distance,
    "Two rounds of AdaBoost": solve_adaboost_rounds,
    "Depth quantisation": solve_depth_quantisation,
    "LBP under a change of illumination": solve_lighting_change,
    "Noise in a depth image": solve_depth_noise,
    "Boosting over two feature pools": solve_joint_boosting,
    "Accuracy by pose": solve_pose_breakdown,
    "Cohort normalisation": solve_cohort_normalisation,
    "The FPIR of a watch list": solve_false_alarms,
    "Softmax loss with a margin": solve_margin_loss,
    "The triplet loss": solve_triplet_loss,
    "The FMR within a group": solve_group_fmr,
    "A presentation attack": solve_presentation_attack,
    "Comparing embeddings by cosine": solve_cosine_gain,
}
