"""Week 3: fusion rules (chapters 8 to 10, and 20)."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from facefuse_lib.course.homework.question import (
    RATE_TOLERANCE,
    Generators,
    Question,
    format_numbers,
)
from facefuse_lib.course.homework.synthetic_scores import (
    sample_truth,
    sample_z_scores,
    to_distances,
    to_similarities,
)
from facefuse_lib.evaluation import comparisons, fnmr_at_fmr, hits, rank_accuracy
from facefuse_lib.fusion import (
    ConsensusVote,
    MedianMAD,
    MinMax,
    Sum,
    TotalReliabilityVote,
    ZScore,
    cutoff_ranks,
    reliability,
)
from facefuse_lib.scores import Scores, Truth

NAMES = ("Ann", "Bo", "Cy", "Di")


def _generate_weighted_sum(rng: Generator) -> Question:
    d_min, d_max, s_min, s_max = rng.integers([100, 700, 5, 70], [300, 990, 25, 99])
    shape = rng.integers(d_min + 10, d_max, 3)
    photo = rng.integers(s_min + 2, s_max, 3)
    weight = rng.integers(55, 80) / 100
    scaled = np.array([(d_max - shape) / (d_max - d_min), (photo - s_min) / (s_max - s_min)])
    weights = np.array([weight, 1 - weight])
    fused = weights @ scaled
    return Question(
        title="A weighted sum",
        chapter=8,
        text=f"""
        On validation scans, a shape matcher's distances ran from {d_min} to {d_max}, and a photo
        matcher's similarities from {s_min} to {s_max}. Use those ranges to turn a probe's scores
        into min-max similarities. Then add them, with the weights {weight:g} for shape and
        {1 - weight:g} for the photo.""",
        prompt="What is the highest fused score?",
        answer=fused.max(),
        explanation=(
            f"Shape becomes ({d_max} - d) / {d_max - d_min}: {format_numbers(scaled[0])}. The "
            f"photo becomes (s - {s_min}) / {s_max - s_min}: {format_numbers(scaled[1])}. The "
            f"weighted sums are {format_numbers(fused)}, so {NAMES[fused.argmax()]} is at rank 1."
        ),
        table=[["Matcher", *NAMES[:3]], ["Shape", *shape], ["Photo", *photo]],
        tolerance=0.002,
        common_mistakes={
            "not converting the distances to similarities": (
                weights @ [1 - scaled[0], scaled[1]]
            ).max(),
            "giving equal weights": scaled.mean(axis=0).max(),
            "normalising by the probe's own row": (
                weights @ [(x - x.min()) / max(np.ptp(x), 1e-9) for x in scaled]
            ).max(),
        },
        shows_effect=shape.argmin() != photo.argmax(),
        marks=4,
    )


def _generate_borda_count(rng: Generator) -> Question:
    ranks = np.array([rng.permutation(np.arange(2, 9))[:4] for _ in range(5)])
    vote_winner, second, third, _ = rng.permutation(4)
    matchers = rng.permutation(5)
    ranks[matchers, [vote_winner] * 3 + [second, third]] = 1
    ranks[matchers[3:], vote_winner] = rng.integers(9, 70, 2)
    totals = ranks.sum(axis=0)
    return Question(
        title="Consensus vote and Borda count",
        chapter=9,
        text="""
        Five matchers each rank a large gallery for one probe. The table gives the ranks of four
        subjects. Find the winner among them by consensus vote, and by Borda count.""",
        prompt="What is the total rank of the vote's winner, divided by that of the Borda winner?",
        answer=totals[vote_winner] / totals.min(),
        explanation=(
            f"{NAMES[vote_winner]} has three rank-1 votes, and wins the vote. The total ranks are "
            f"{format_numbers(totals)}, so {NAMES[totals.argmin()]} wins the Borda count. The "
            f"ratio is {totals[vote_winner]} / {totals.min()}."
        ),
        table=[["Matcher", *NAMES], *([name, *x] for name, x in zip("ABCDE", ranks, strict=True))],
        common_mistakes={"letting the largest total win": totals[vote_winner] / totals.max()},
        shows_effect=totals[vote_winner] > totals.min(),
        marks=2,
    )


def _generate_reliability_vote(rng: Generator) -> Question:
    steps = rng.integers(1, 10, (3, 8))
    steps[:, 1] = rng.integers(1, [20, 20, 50])
    steps[range(3), rng.integers(4, 8, 3)] = rng.integers(15, 40, 3)
    rows = steps.cumsum(axis=1) + rng.integers(10, 50, (3, 1))
    reliabilities = reliability(Scores.distances(rows))
    margin = reliabilities[2] - reliabilities[:2].mean()
    last_rank_reliabilities = reliability(Scores.distances(rows), 8)
    return Question(
        title="Voting by reliability",
        chapter=10,
        text="""
        The table gives three matchers' sorted distances for one probe. A and B put Ann first,
        and C puts Bo first. Find each one's reliability, with the dynamic cut-off: $K$ is the
        rank just before the largest step, among the steps from rank 4 onwards.""",
        prompt=(
            "Under CV-A, which averages the reliabilities of each subject's votes, what is Bo's "
            "score minus Ann's?"
        ),
        answer=margin,
        explanation=(
            f"K is {format_numbers(cutoff_ranks(rows))}, so (s2 - s1) / (sK - s1) is "
            f"{format_numbers(reliabilities)}. Ann gets the mean of the first two, "
            f"{reliabilities[:2].mean():.4f}, and Bo the third. So Bo wins, with fewer votes."
        ),
        table=[["Rank", *range(1, 9)], *([name, *x] for name, x in zip("ABC", rows, strict=True))],
        tolerance=0.002,
        common_mistakes={
            "adding Ann's reliabilities, where CV-A averages": reliabilities[2]
            - reliabilities[:2].sum(),
            "taking the last rank as K": last_rank_reliabilities[2]
            - last_rank_reliabilities[:2].mean(),
        },
        shows_effect=margin > 0.03,
        marks=4,
    )


def _compute_majority_probability(probabilities: np.ndarray) -> float:
    """Return the probability that at least two of three independent events occur."""
    return probabilities @ np.roll(probabilities, 1) - 2 * probabilities.prod()


def _generate_majority_frr(rng: Generator) -> Question:
    fta_percents, fnmr_percents = rng.integers([[3], [5]], [[16], [31]], (2, 3))
    fta = fta_percents / 100
    fnmr = fnmr_percents / 100
    frr = fta + (1 - fta) * fnmr
    majority_frr = _compute_majority_probability(frr)
    return Question(
        title="The FRR of a majority decision",
        chapter=20,
        text="""
        A system accepts a claim if at least two of its three matchers report a match. The table
        gives each one's failure-to-acquire rate (FTA), and its FNMR on the samples that are
        acquired. A failure to acquire counts as a rejection by that matcher. Assume that the
        matchers are independent.""",
        prompt="What is the FRR of the system, as a fraction?",
        answer=majority_frr,
        explanation=(
            f"Each matcher's FRR is FTA + (1 - FTA) × FNMR: a, b, c = {format_numbers(frr)}. The "
            "system rejects if at least two reject, with probability ab + ac + bc - 2abc = "
            f"{majority_frr + 2 * frr.prod():.4f} - {2 * frr.prod():.4f}."
        ),
        table=[
            ["Matcher", "Face", "Finger", "Iris"],
            ["FTA (%)", *fta_percents],
            ["FNMR (%)", *fnmr_percents],
        ],
        tolerance=RATE_TOLERANCE,
        common_mistakes={
            "leaving out the failures to acquire": _compute_majority_probability(fnmr),
            "adding FTA and FNMR": _compute_majority_probability(fta + fnmr),
            "leaving out the case in which all three reject": majority_frr - frr.prod(),
            "using the AND rule": 1 - (1 - frr).prod(),
            "using the OR rule": frr.prod(),
        },
        marks=4,
    )


def _sample_matchers(rng: Generator, truth: Truth, d_prime: float) -> list[Scores]:
    """Draw shape distances and photo similarities, on very different scales."""
    shape, photo = (sample_z_scores(rng, truth, d_prime) for _ in range(2))
    return [to_distances(shape), to_similarities(photo, 40)]


def _sample_splits(rng: Generator) -> tuple[list[Scores], Truth, list[Scores], Truth]:
    """Draw the validation scores and their truth, then the probes' scores and theirs."""
    validation_truth = sample_truth(rng, 40)
    truth = sample_truth(rng)
    d_prime = rng.uniform(1.3, 2.4)
    validation = _sample_matchers(rng, validation_truth, d_prime)
    matchers = _sample_matchers(rng, truth, d_prime)
    return validation, validation_truth, matchers, truth


def _build_sheet_variables(
    validation: list[Scores], validation_truth: Truth, probes: list[Scores], truth: Truth
) -> dict:
    """Label two matchers' scores and their truth with the sheet's variable names."""
    names = "shape", "photo", "truth"
    labels = [*(f"validation_{name}" for name in names), *names]
    return dict(zip(labels, [*validation, validation_truth, *probes, truth], strict=True))


def _generate_normalisation_gain(rng: Generator) -> Question:
    validation, validation_truth, matchers, truth = _sample_splits(rng)
    fused_accuracy = rank_accuracy(
        Sum(normaliser=ZScore()).fit(validation, validation_truth).fuse(matchers), truth
    )
    single_accuracies = [rank_accuracy(scores, truth) for scores in matchers]
    raw_accuracy = rank_accuracy(Scores.similarities(sum(x.similarity for x in matchers)), truth)
    return Question(
        title="The gain from normalisation",
        chapter=8,
        text="""
        `shape` and `photo` are two matchers' synthetic scores, on very different scales. Fuse
        them by SUM, with z-scores that are fitted on the validation scores. Then fuse them with
        no normalisation, by subtracting the raw shape distance from the raw photo similarity.""",
        prompt="What is the first fusion's rank-1 accuracy minus the second's?",
        answer=fused_accuracy - raw_accuracy,
        explanation=(
            f"With z-scores SUM has {fused_accuracy:.4f}. The raw sum has {raw_accuracy:.4f}, as "
            "shape's larger scale dominates. Alone, the matchers have "
            f"{format_numbers(single_accuracies)}."
        ),
        tolerance=RATE_TOLERANCE,
        common_mistakes={"giving the first accuracy alone": fused_accuracy},
        shows_effect=fused_accuracy > max(raw_accuracy, *single_accuracies) + 0.05,
        variables=_build_sheet_variables(validation, validation_truth, matchers, truth),
        imports=[
            "from facefuse_lib import Scores, rank_accuracy",
            "from facefuse_lib.fusion import Sum, ZScore",
        ],
    )


def _generate_outlier(rng: Generator) -> Question:
    validation, validation_truth, matchers, truth = _sample_splits(rng)
    contaminated = validation[0].values.copy()
    contaminated.flat[rng.integers(contaminated.size)] = rng.integers(100_000, 900_000)
    validation[0] = replace(validation[0], values=contaminated)
    robust_accuracy, min_max_accuracy = (
        rank_accuracy(
            Sum(normaliser=normaliser).fit(validation, validation_truth).fuse(matchers), truth
        )
        for normaliser in (MedianMAD(), MinMax())
    )
    return Question(
        title="Normalisation with an outlier",
        chapter=8,
        text="""
        These are other synthetic scores. One score in `validation_shape` is an outlier: find it,
        but do not remove it. Fuse `shape` and `photo` by SUM twice, with median/MAD and with
        min-max, each fitted on the validation scores.""",
        prompt="What is the rank-1 accuracy with median/MAD minus that with min-max?",
        answer=robust_accuracy - min_max_accuracy,
        explanation=(
            f"They are {robust_accuracy:.4f} and {min_max_accuracy:.4f}. The distance "
            f"{contaminated.max():.0f} stretches min-max's range, so that shape has almost no "
            "weight."
        ),
        tolerance=RATE_TOLERANCE,
        common_mistakes={"giving the first accuracy alone": robust_accuracy},
        shows_effect=robust_accuracy > min_max_accuracy + 0.05,
        variables=_build_sheet_variables(validation, validation_truth, matchers, truth),
        imports=[
            "from facefuse_lib import rank_accuracy",
            "from facefuse_lib.fusion import MedianMAD, MinMax, Sum",
        ],
    )


def _generate_tie_breaking(rng: Generator) -> Question:
    truth = sample_truth(rng)
    d_prime = rng.uniform(1.2, 2.3)
    matchers = [
        to_distances(sample_z_scores(rng, truth, rng.normal(d_prime, 1, len(truth))))
        for _ in range(3)
    ]
    votes = ConsensusVote().fuse(matchers)
    tie_broken = TotalReliabilityVote().fuse(matchers)
    is_tied = votes.leaders().sum(axis=1) > 1
    chance_accuracy, accuracy = (
        hits(scores, truth)[is_tied].mean() for scores in (votes, tie_broken)
    )
    return Question(
        title="Tie-breaking by reliability",
        chapter=10,
        text="""
        `first`, `second` and `third` are three matchers' synthetic distances. Find the probes on
        which their consensus vote is tied for first place: `Scores.leaders` helps.""",
        prompt="On those probes alone, what is the rank-1 accuracy of CV-M?",
        answer=accuracy,
        explanation=(
            f"{is_tied.sum()} votes are tied. Average hits() of TotalReliabilityVote over them. "
            f"Random tie-breaking has an accuracy of only {chance_accuracy:.3f}."
        ),
        tolerance=RATE_TOLERANCE,
        common_mistakes={
            "breaking ties at random": chance_accuracy,
            "counting every probe": rank_accuracy(tie_broken, truth),
        },
        shows_effect=accuracy > chance_accuracy + 0.08,
        variables={
            "first": matchers[0],
            "second": matchers[1],
            "third": matchers[2],
            "truth": truth,
        },
        imports=[
            "from facefuse_lib.evaluation import hits",
            "from facefuse_lib.fusion import ConsensusVote, TotalReliabilityVote",
        ],
    )


def _generate_second_source(rng: Generator) -> Question:
    truth = sample_truth(rng)
    d_prime = rng.uniform(2.1, 2.9)
    correlation = rng.uniform(0.75, 0.95)
    face_a = sample_z_scores(rng, truth, d_prime)
    innovation_scale = np.sqrt(1 - correlation**2)
    innovation = sample_z_scores(rng, truth, d_prime * (1 - correlation) / innovation_scale)
    matchers = {
        "face_a": to_similarities(face_a),
        "face_b": to_similarities(correlation * face_a + innovation_scale * innovation, 400),
        "finger": to_similarities(sample_z_scores(rng, truth, d_prime - 0.4), 60),
    }

    def compute_fnmr(*names: str) -> float:
        scaled = (
            matchers[x].values / comparisons(matchers[x], truth).impostor.std() for x in names
        )
        return fnmr_at_fmr(comparisons(Scores.similarities(sum(scaled)), truth), 0.01).fnmr

    two_face_fnmr = compute_fnmr("face_a", "face_b")
    face_and_finger_fnmr = compute_fnmr("face_a", "finger")
    single_fnmrs = [compute_fnmr("face_b"), compute_fnmr("finger")]
    return Question(
        title="Choosing a second source",
        chapter=20,
        text="""
        `face_a`, `face_b` and `finger` hold three matchers' synthetic similarities. Divide each
        matcher's scores by the standard deviation of its impostor scores. Then add `face_a` to
        `face_b`, and add `face_a` to `finger`. For each sum, find the FNMR at the most lenient
        threshold whose FMR is at most 1%.""",
        prompt="What is the FNMR of the two faces minus that of face and finger?",
        answer=two_face_fnmr - face_and_finger_fnmr,
        explanation=(
            f"They are {two_face_fnmr:.4f} and {face_and_finger_fnmr:.4f}. Alone, the second face "
            f"matcher and the finger have {format_numbers(single_fnmrs)}. The finger is the weaker "
            "matcher, but it adds more, because the two face scores are correlated."
        ),
        tolerance=RATE_TOLERANCE,
        common_mistakes={"giving the first FNMR alone": two_face_fnmr},
        shows_effect=two_face_fnmr > face_and_finger_fnmr + 0.05
        and single_fnmrs[0] < single_fnmrs[1],
        variables={**matchers, "truth": truth},
        imports=[
            "from facefuse_lib import Scores",
            "from facefuse_lib.evaluation import comparisons, fnmr_at_fmr",
        ],
    )


BY_HAND: Generators = {
    "weighted_sum": _generate_weighted_sum,
    "votes_against_ranks": _generate_borda_count,
    "reliable_minority": _generate_reliability_vote,
    "majority_frr": _generate_majority_frr,
}
IN_CODE: Generators = {
    "sum_beats_its_members": _generate_normalisation_gain,
    "wild_score": _generate_outlier,
    "breaking_ties": _generate_tie_breaking,
    "second_source": _generate_second_source,
}
