"""Week 6: practice and limits (chapters 17, 19 and 21)."""

import numpy as np
from numpy.random import Generator
from scipy.special import log_softmax

from facefuse_lib.course.homework.question import (
    RATE_TOLERANCE,
    Generators,
    Question,
    format_numbers,
)
from facefuse_lib.course.homework.synthetic_scores import (
    GALLERY_SIZE,
    sample_truth,
    sample_z_scores,
    to_similarities,
)
from facefuse_lib.evaluation import comparisons, error_rates, fnmr_at_fmr
from facefuse_lib.fusion import Minimum, Rule, Sum, ZScore
from facefuse_lib.matchers.distances import euclidean
from facefuse_lib.scores import genuine_mask

NAMES = ("Ann", "Bo", "Cy", "Di")


def _generate_cohort_normalisation(rng: Generator) -> Question:
    similarities = np.triu(rng.integers(5, 70, (4, 4)), 1) / 100
    similarities += similarities.T
    probe = rng.integers(50, 90, 4) / 100
    strength = rng.integers(4, 10) / 10
    cohort_means = similarities.sum(axis=1) / 3
    normalised = probe - strength * cohort_means
    return Question(
        title="Cohort normalisation",
        chapter=17,
        text=f"""
        The table gives the similarities among four references, and a probe's similarity to each.
        Apply cohort normalisation at a strength of {strength}.""",
        prompt="What is the highest normalised score?",
        answer=normalised.max(),
        explanation=(
            f"The references' mean non-mated scores are {format_numbers(cohort_means)}. "
            f"Subtracting {strength} times each from the probe's scores leaves "
            f"{format_numbers(normalised)}. So {NAMES[normalised.argmax()]} is at rank 1, in place "
            f"of {NAMES[probe.argmax()]}."
        ),
        table=[
            ["Similarity", *NAMES],
            *(
                [name, *(x or "–" for x in row)]
                for name, row in zip(NAMES, similarities, strict=True)
            ),
            ["Probe", *probe],
        ],
        tolerance=0.002,
        common_mistakes={
            "keeping the unnormalised rank-1 subject": normalised[probe.argmax()],
            "dividing by four, though a reference has three non-mates": np.max(
                probe - strength * cohort_means * 3 / 4
            ),
        },
    )


def _generate_false_alarms(rng: Generator) -> Question:
    size_a, size_b = 100 * rng.integers([5, 20], [40, 90])
    one_in_a, one_in_b = 1000 * rng.integers([2, 20], [15, 90])
    no_match_probability = (1 - 1 / one_in_a) ** size_a * (1 - 1 / one_in_b) ** size_b
    return Question(
        title="The FPIR of a watch list",
        chapter=19,
        text=f"""
        A watch list holds {size_a} subjects of group A and {size_b} of group B. The FMR is 1 in
        {one_in_a} within group A, and 1 in {one_in_b} between the groups. Assume that
        comparisons are independent. A probe is of a person of group A who is not on the list.""",
        prompt="What is the probability of a false positive identification?",
        answer=1 - no_match_probability,
        explanation=(
            f"No comparison matches with probability (1 - 1/{one_in_a})^{size_a} × (1 - "
            f"1/{one_in_b})^{size_b} = {no_match_probability:.4f}. Subtract that from 1."
        ),
        tolerance=RATE_TOLERANCE,
        common_mistakes={
            "adding the probabilities": size_a / one_in_a + size_b / one_in_b,
            "leaving out group B": 1 - (1 - 1 / one_in_a) ** size_a,
            "giving the probability of no match": no_match_probability,
        },
    )


def _generate_margin_loss(rng: Generator) -> Question:
    cosines = rng.integers([55, 25, 10], [90, 60, 50]) / 100
    scale = rng.integers(6, 17)
    margin = rng.integers(20, 46) / 100
    margins = np.array([margin, 0, 0])
    logits = scale * (cosines - margins)
    loss = -log_softmax(logits)[0]
    return Question(
        title="Softmax loss with a margin",
        chapter=21,
        text=f"""
        A network is trained on three subjects with the CosFace loss, at the scale $s = {scale}$
        and the margin $m = {margin}$. The table gives the cosines between the embedding of an
        image of Ann and the three subjects' centres.""",
        prompt="What is the loss for this image? Use the natural logarithm.",
        answer=loss,
        explanation=(
            "Subtract the margin from Ann's cosine only, and multiply by the scale: "
            f"{format_numbers(logits)}. The exponentials are {format_numbers(np.exp(logits))}, so "
            f"Ann's probability is p = {np.exp(-loss):.4g}. The loss is -ln p."
        ),
        table=[["Centre", *NAMES[:3]], ["Cosine", *cosines]],
        common_mistakes={
            "leaving out the margin": -log_softmax(scale * cosines)[0],
            "subtracting the margin after scaling": -log_softmax(scale * cosines - margins)[0],
            "leaving out the scale": -log_softmax(cosines - margins)[0],
            "giving the probability": np.exp(-loss),
        },
        shows_effect=cosines.argmax() == 0 and logits.argmax() != 0,
    )


def _generate_triplet_loss(rng: Generator) -> Question:
    positive, negative = rng.integers([[8], [10]], [[25], [30]], (2, 4)) / 20
    margin = rng.integers(2, 7) / 10
    terms = positive**2 - negative**2 + margin
    losses = np.maximum(terms, 0)
    return Question(
        title="The triplet loss",
        chapter=21,
        text=rf"""
        A triplet has an anchor $a$, a mated sample $p$ and a non-mated sample $n$. Its loss is
        $\max(0,\ \|a - p\|^2 - \|a - n\|^2 + m)$, with $m = {margin}$. The table gives the
        Euclidean distances between the embeddings of four triplets.""",
        prompt="What is the mean loss?",
        answer=losses.mean(),
        explanation=(
            f"Square the distances, subtract, and add the margin: {format_numbers(terms)}. A "
            f"negative value becomes 0. The sum, {losses.sum():.4g}, is divided by 4."
        ),
        table=[
            ["Triplet", 1, 2, 3, 4],
            ["Anchor to mated sample", *positive],
            ["Anchor to non-mated sample", *negative],
        ],
        common_mistakes={
            "not squaring the distances": np.maximum(positive - negative + margin, 0).mean(),
            "keeping the negative values": terms.mean(),
            "giving the sum": losses.sum(),
        },
        shows_effect=np.count_nonzero(losses) >= 2,
        marks=2,
    )


def _generate_group_fmr(rng: Generator) -> Question:
    truth = sample_truth(rng, 300)
    group_size = int(rng.integers(4, 8))
    percent = rng.integers(1, 4)
    z_scores = sample_z_scores(rng, truth, 3.5)
    rows = [probe for probe, subject_id in truth.items() if int(subject_id) < group_size]
    z_scores[[int(row) for row in rows], :group_size] += rng.uniform(0.6, 1.8)
    scores = to_similarities(z_scores)
    pooled = fnmr_at_fmr(comparisons(scores, truth), percent / 100)
    within_group_fmr, whole_gallery_fmr = (
        error_rates(comparisons(scores.select(rows, columns), truth), pooled.threshold).fmr
        for columns in (scores.identities[:group_size], None)
    )
    return Question(
        title="The FMR within a group",
        chapter=19,
        text=f"""
        `scores` holds synthetic similarities. The subjects of its first {group_size} columns are
        one group. Set the most lenient threshold whose FMR, over all subjects, is at most
        {percent}%.""",
        prompt="At that threshold, what is the FMR when probe and reference are in that group?",
        answer=within_group_fmr,
        explanation=(
            f"The threshold is just above {pooled.threshold:.0f}. Select the group's rows and "
            f"columns, and apply error_rates. The pooled FMR, {pooled.fmr:.4f}, conceals this."
        ),
        tolerance=RATE_TOLERANCE,
        common_mistakes={"comparing the group's probes with the whole gallery": whole_gallery_fmr},
        shows_effect=within_group_fmr > 3 * pooled.fmr,
        variables={"scores": scores, "truth": truth},
        imports=["from facefuse_lib.evaluation import comparisons, error_rates, fnmr_at_fmr"],
    )


def _generate_presentation_attack(rng: Generator) -> Question:
    truth = sample_truth(rng, 80)
    claimed_ids = sample_truth(rng, 100)
    conditions = (truth, 3.0), (truth, 3.0), (claimed_ids, -0.5), (claimed_ids, rng.uniform(3, 5.5))
    shape, photo, attack_shape, attack_photo = (
        to_similarities(sample_z_scores(rng, identities, d_prime))
        for identities, d_prime in conditions
    )

    def compute_acceptance_rate(rule: Rule) -> float:
        bona_fide = rule.fit([shape, photo], truth).fuse([shape, photo])
        threshold = fnmr_at_fmr(comparisons(bona_fide, truth), 0.01).threshold
        attacks = rule.fuse([attack_shape, attack_photo])
        return float(np.mean(attacks.values[genuine_mask(attacks, claimed_ids)] >= threshold))

    sum_rate = compute_acceptance_rate(Sum(normaliser=ZScore()))
    minimum_rate = compute_acceptance_rate(Minimum(normaliser=ZScore()))
    return Question(
        title="A presentation attack",
        chapter=19,
        text="""
        `shape` and `photo` are synthetic similarities of bona fide validation probes. Fit SUM
        and MIN on them, with z-scores, and give each the most lenient threshold whose FMR there
        is at most 1%. In each row of `attack_shape` and `attack_photo`, an attacker presents a
        printed photograph and claims the identity in `claimed_ids`.""",
        prompt=(
            "What is the fraction of attacks that match (the IAPMR) under SUM, minus that under "
            "MIN?"
        ),
        answer=sum_rate - minimum_rate,
        explanation=(
            f"SUM accepts {sum_rate:.4f} and MIN {minimum_rate:.4f}. In a sum a high photo score "
            "compensates for a low shape score, whereas MIN requires both to be high."
        ),
        tolerance=RATE_TOLERANCE,
        common_mistakes={"giving SUM's fraction alone": sum_rate},
        shows_effect=sum_rate > minimum_rate + 0.15,
        variables={
            "shape": shape,
            "photo": photo,
            "truth": truth,
            "attack_shape": attack_shape,
            "attack_photo": attack_photo,
            "claimed_ids": claimed_ids,
        },
        imports=[
            "from facefuse_lib.evaluation import comparisons, error_rates, fnmr_at_fmr",
            "from facefuse_lib.fusion import Minimum, Sum, ZScore",
        ],
    )


def _generate_cosine_gain(rng: Generator) -> Question:
    truth = rng.integers(GALLERY_SIZE, size=rng.integers(150, 225))
    centres = rng.normal(size=(GALLERY_SIZE, 32))
    noise = rng.uniform(0.7, 1.1)
    gallery, probes = (
        np.rint(rng.normal(means, noise) * rng.uniform(20, 200, (len(means), 1)))
        for means in (centres, centres[truth])
    )
    unit_gallery = gallery / np.linalg.norm(gallery, axis=1, keepdims=True)
    cosine_accuracy = np.mean((probes @ unit_gallery.T).argmax(axis=1) == truth)
    dot_product_accuracy = np.mean((probes @ gallery.T).argmax(axis=1) == truth)
    euclidean_accuracy = np.mean(euclidean(probes, gallery).argmin(axis=1) == truth)
    return Question(
        title="Comparing embeddings by cosine",
        chapter=21,
        text="""
        Each row of `gallery` and `probes` is a synthetic embedding that has not been scaled to
        unit length. `truth` gives the row of each probe's mate in `gallery`. Identify the probes
        by cosine similarity, and again by the Euclidean distance between the rows as they are.""",
        prompt="What is the first rank-1 accuracy minus the second?",
        answer=cosine_accuracy - euclidean_accuracy,
        explanation=(
            f"They are {cosine_accuracy:.4f} and {euclidean_accuracy:.4f}. The length of these "
            "embeddings is unrelated to identity, and only the cosine ignores it."
        ),
        tolerance=RATE_TOLERANCE,
        common_mistakes={
            "using the dot product as the cosine": dot_product_accuracy - euclidean_accuracy,
            "giving the first accuracy alone": cosine_accuracy,
        },
        shows_effect=cosine_accuracy > euclidean_accuracy + 0.1,
        variables={"gallery": gallery, "probes": probes, "truth": truth},
        imports=["from facefuse_lib.matchers.distances import euclidean"],
    )


BY_HAND: Generators = {
    "cohort": _generate_cohort_normalisation,
    "false_alarms": _generate_false_alarms,
    "margin_loss": _generate_margin_loss,
    "triplet_loss": _generate_triplet_loss,
}
IN_CODE: Generators = {
    "errors_by_group": _generate_group_fmr,
    "printed_photograph": _generate_presentation_attack,
    "cosine_gain": _generate_cosine_gain,
}
