"""Week 4: evidence (chapters 11, 12 and 18)."""

from math import comb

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
from facefuse_lib.evaluation import bootstrap_interval, rank_accuracy, wilson_interval
from facefuse_lib.fusion import Sum, ZScore, ranks
from facefuse_lib.scores import Scores


def _generate_shortlist_length(rng: Generator) -> Question:
    counts = rng.integers([60, 15, 8, 4, 1], [190, 50, 25, 10, 4])
    probe_count = counts.sum() + rng.integers(2, 30)
    percents = 100 - rng.integers(1, 8, 4).cumsum()
    accuracies = counts.cumsum()[1:] / probe_count * percents / 100
    percents_text = format_numbers(percents)
    return Question(
        title="The length of a shortlist",
        chapter=11,
        text=f"""
        A cascade is tested on {probe_count} validation probes. The table counts the probes by
        the rank that its first stage gives the mate. With shortlists of 5, 10, 20 and 40, its
        second stage selects the mate in {percents_text} per cent of the cases in which the mate
        is on the shortlist.""",
        prompt="What is the cascade's rank-1 accuracy with the best of these four lengths?",
        answer=accuracies.max(),
        explanation=(
            f"The shortlists hold the mate for {format_numbers(counts.cumsum()[1:])} of the "
            f"{probe_count} probes. Multiplying each fraction by the second stage's rate gives "
            f"{format_numbers(accuracies)}. Take the largest."
        ),
        table=[["Rank", 1, "2 to 5", "6 to 10", "11 to 20", "21 to 40"], ["Probes", *counts]],
        tolerance=RATE_TOLERANCE,
        common_mistakes={
            "taking the longest list": accuracies[-1],
            "dropping the probes beyond rank 40": accuracies.max() * probe_count / counts.sum(),
        },
    )


def _generate_wilson_interval(rng: Generator) -> Question:
    trials = int(rng.integers(15, 90))
    successes = trials - int(rng.integers(1, 9))
    rate, low, high = wilson_interval(successes, trials)
    return Question(
        title="A confidence interval for an accuracy",
        chapter=12,
        text=f"A matcher identifies {successes} of {trials} probes, each of a different subject.",
        prompt="What is the lower end of Wilson's 95% interval? Take $z = 1.96$.",
        answer=low,
        explanation=(
            f"With p = {rate:.4f} and n = {trials}, the centre is (p + z²/2n) / (1 + z²/n) = "
            f"{(low + high) / 2:.4f}. The half-width is z √(p(1 - p)/n + z²/4n²) / (1 + z²/n) = "
            f"{(high - low) / 2:.4f}. Subtract it from the centre."
        ),
        tolerance=RATE_TOLERANCE,
        common_mistakes={
            "using the rate less 1.96 standard errors": rate
            - 1.96 * np.sqrt(rate * (1 - rate) / trials),
            "giving the upper end": high,
        },
    )


def _generate_sign_test(rng: Generator) -> Question:
    wins, losses, ties, n_rules = map(int, rng.integers([8, 1, 40, 3], [17, 4, 120, 10]))
    discordant_count = wins + losses
    pair_count = comb(n_rules, 2)
    p_value = 2 * sum(comb(discordant_count, k) for k in range(losses + 1)) / 2**discordant_count
    return Question(
        title="McNemar's test with multiple comparisons",
        chapter=12,
        text=f"""
        Two rules are tested on one probe per subject. Only rule A is correct on {wins} probes,
        and only rule B on {losses}. On the other {ties} probes they agree. You compared every
        pair of {n_rules} rules in this way, by McNemar's exact test.""",
        prompt=(
            "What is the two-sided p-value, multiplied by the number of comparisons (Bonferroni's "
            "correction)?"
        ),
        answer=p_value * pair_count,
        explanation=(
            f"Only the {discordant_count} discordant probes count. Of their 2^{discordant_count} "
            f"equally likely outcomes, {round(p_value * 2**discordant_count)} favour one rule at "
            f"most {losses} times, so p = {p_value:.4g}. Multiply by the {pair_count} pairs of "
            "rules."
        ),
        common_mistakes={
            "counting one tail": p_value * pair_count / 2,
            "making no correction": p_value,
            "multiplying by the number of rules": p_value * n_rules,
        },
        shows_effect=p_value < 0.05 < p_value * pair_count < 1,
        marks=4,
    )


def _generate_cascade(rng: Generator) -> Question:
    truth = sample_truth(rng)
    length = rng.integers(3, 7)
    first_stage = to_distances(sample_z_scores(rng, truth, rng.uniform(1.1, 2.2)))
    second_stage = to_similarities(sample_z_scores(rng, truth, rng.uniform(2, 3.2)))
    is_shortlisted = ranks(first_stage) <= length
    reranked = Scores.similarities(np.where(is_shortlisted, second_stage.values, np.nan))
    accuracy = rank_accuracy(reranked, truth)
    upper_bound = rank_accuracy(first_stage, truth, int(length))
    boundary_scores = np.sort(first_stage.values)[:, length - 1 : length + 1]
    return Question(
        title="A two-stage cascade",
        chapter=11,
        text=f"""
        `first_stage` holds one matcher's synthetic distances, and `second_stage` another's
        similarities. For each probe, shortlist the {length} subjects with the smallest
        distances, and let the second stage choose among them alone. Count a tie at its expected
        value, as `rank_accuracy` does.""",
        prompt="What is the cascade's rank-1 accuracy?",
        answer=accuracy,
        explanation=(
            "Set the second stage's scores to NaN outside each shortlist, and measure the "
            f"accuracy. The first stage's rank-{length} accuracy, {upper_bound:.3f}, is an upper "
            "bound."
        ),
        tolerance=RATE_TOLERANCE,
        common_mistakes={
            "giving the first stage's upper bound": upper_bound,
            "using no shortlist": rank_accuracy(second_stage, truth),
        },
        shows_effect=accuracy > rank_accuracy(first_stage, truth) + 0.05
        and np.diff(boundary_scores).all(),
        variables={"first_stage": first_stage, "second_stage": second_stage, "truth": truth},
        imports=[
            "from facefuse_lib import Scores, rank_accuracy",
            "from facefuse_lib.fusion import ranks",
        ],
    )


def _generate_subject_bootstrap(rng: Generator) -> Question:
    subject_count = rng.integers(25, 70)
    probes_per_subject = rng.integers(4, 25)
    subject_ids = rng.permutation(np.repeat(np.arange(subject_count), probes_per_subject))
    is_correct = (
        rng.random(len(subject_ids)) < rng.beta(1.2, 0.4, subject_count)[subject_ids]
    ).astype(int)
    intervals = (
        bootstrap_interval(is_correct, subject_ids.tolist()),
        wilson_interval(is_correct.sum(), len(is_correct)),
    )
    bootstrap_width, wilson_width = (interval.high - interval.low for interval in intervals)
    return Question(
        title="A bootstrap over subjects",
        chapter=12,
        text="""
        `is_correct` is 1 for each synthetic probe that a matcher identified, and `subject_ids`
        gives each probe's subject. Find two 95% confidence intervals for the accuracy: Wilson's,
        as if the probes were independent, and that of `bootstrap_interval` over subjects, with
        its default settings.""",
        prompt="How many times as wide as Wilson's is the bootstrap's interval?",
        answer=bootstrap_width / wilson_width,
        explanation=(
            f"The widths are {bootstrap_width:.4f} and {wilson_width:.4f}. One subject's probes "
            f"are correlated, so {len(is_correct)} probes of {subject_count} subjects are not that "
            "many independent trials."
        ),
        common_mistakes={"inverting the ratio": wilson_width / bootstrap_width},
        shows_effect=bootstrap_width > 1.3 * wilson_width,
        variables={"is_correct": is_correct, "subject_ids": subject_ids},
        imports=["from facefuse_lib.evaluation import bootstrap_interval, wilson_interval"],
    )


def _generate_trimmed_sum(rng: Generator) -> Question:
    truth = sample_truth(rng)
    d_prime = rng.uniform(1.4, 2.6)
    z_scores = np.array([sample_z_scores(rng, truth, d_prime) for _ in range(3)])
    rows = np.flatnonzero(rng.random(len(truth)) < rng.uniform(0.5, 0.95))
    z_scores[rng.integers(3, size=len(rows)), rows, [int(truth[str(row)]) for row in rows]] = -9
    matchers = [to_distances(values) for values in z_scores]
    normalised = np.sort([ZScore().transform(scores).values for scores in matchers], axis=0)
    trimmed_accuracy = rank_accuracy(Scores.similarities(normalised[1:].sum(axis=0)), truth)
    sum_accuracy = rank_accuracy(Sum(normaliser=ZScore()).fuse(matchers), truth)
    return Question(
        title="A trimmed sum rule",
        chapter=18,
        text="""
        `first`, `second` and `third` are synthetic distances. On many probes, one of the three
        mated scores is an outlier. Write a rule that is robust to that. It turns each probe's
        row into z-score similarities, as an unfitted `ZScore` does. Then, for each identity, it
        drops the lowest of the three and adds the other two.""",
        prompt="What is your rule's rank-1 accuracy?",
        answer=trimmed_accuracy,
        explanation=(
            "Subclass ScoreRule, and let combine sort self.normalised(matchers) along its first "
            f"axis and add the last two. SUM, which drops nothing, has {sum_accuracy:.3f}."
        ),
        tolerance=RATE_TOLERANCE,
        common_mistakes={
            "dropping nothing": sum_accuracy,
            "dropping the highest": rank_accuracy(Scores.similarities(sum(normalised[:2])), truth),
        },
        shows_effect=trimmed_accuracy > sum_accuracy + 0.05,
        variables={
            "first": matchers[0],
            "second": matchers[1],
            "third": matchers[2],
            "truth": truth,
        },
        imports=[
            "from facefuse_lib import rank_accuracy",
            "from facefuse_lib.fusion import ScoreRule, ZScore",
        ],
    )


BY_HAND: Generators = {
    "best_shortlist": _generate_shortlist_length,
    "wilson": _generate_wilson_interval,
    "paired_signs": _generate_sign_test,
}
IN_CODE: Generators = {
    "cascade": _generate_cascade,
    "people_not_probes": _generate_subject_bootstrap,
    "own_rule": _generate_trimmed_sum,
}
