"""Week 5: learned 2D+3D features (chapters 13 to 16)."""

from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.random import Generator

from facefuse_lib.course.homework.question import (
    RATE_TOLERANCE,
    Generators,
    Question,
    format_numbers,
)
from facefuse_lib.course.homework.synthetic_scans import (
    get_reference_face,
    sample_subject,
    simulate_scan,
)
from facefuse_lib.course.homework.synthetic_scores import (
    sample_truth,
    sample_z_scores,
    to_distances,
)
from facefuse_lib.data.simulation import LASER, Capture
from facefuse_lib.evaluation import hits
from facefuse_lib.features.adaboost import adaboost
from facefuse_lib.features.lbp import BINS, lbp_bins, lbp_codes
from facefuse_lib.features.stump_search import LEVELS, Pool

SMALL_CAMERA = replace(LASER, grid=(80, 64), field=(170, 136))


def _generate_lbp_code(rng: Generator) -> Question:
    patch = rng.integers(20, 60, (3, 3))
    patch[1, 1] = patch.flat[rng.choice([0, 1, 2, 3, 5, 6, 7, 8])]
    code, anticlockwise = (int(lbp_codes(image)[1, 1]) for image in (patch, patch.T))
    return Question(
        title="A local binary pattern",
        chapter=13,
        text="""
        The table is a patch of an image. The neighbours are taken clockwise from the top left,
        which gives the least significant bit.""",
        prompt="What is the LBP code of the middle pixel, as a whole number?",
        answer=code,
        explanation=(
            f"A bit is set where the neighbour is at least {patch[1, 1]}. From the top left the "
            f"bits are {f'{code:08b}'[::-1]}, and they are worth 1, 2, 4 and so on."
        ),
        table=[
            ["Row", "Left", "Middle", "Right"],
            *([name, *row] for name, row in zip(("Top", "Middle", "Bottom"), patch, strict=True)),
        ],
        tolerance=0.01,
        common_mistakes={
            "not setting the bit of an equal neighbour": 255 - int(lbp_codes(-patch)[1, 1]),
            "going anticlockwise": anticlockwise,
            "starting with the most significant bit": int(f"{code:08b}"[::-1], 2),
        },
        marks=2,
    )


def _compute_chi_square_terms(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return each bin's term of the chi-square distance between two histograms of counts."""
    return (first - second) ** 2 / np.maximum(first + second, 1)


def _generate_histogram_distance(rng: Generator) -> Question:
    probe, *gallery = rng.multinomial(rng.integers(40, 100), rng.dirichlet([2] * 4, 3))
    terms = _compute_chi_square_terms(probe, np.array(gallery))
    totals = terms.sum(axis=1)
    squared_distances = np.sum((probe - np.array(gallery)) ** 2, axis=1)
    return Question(
        title="The chi-square distance",
        chapter=13,
        text="The table counts LBP codes in one window of three faces.",
        prompt=(
            "What is the chi-square distance, on these counts, from the probe to the nearer "
            "subject?"
        ),
        answer=totals.min(),
        explanation=(
            f"The terms (a - b)² / (a + b) are {format_numbers(terms[0])} for Ann, and "
            f"{format_numbers(terms[1])} for Bo. Their sums are {format_numbers(totals)}. Plain "
            "squared differences would choose the other subject."
        ),
        table=[["Bin", 1, 2, 3, 4], ["Probe", *probe], ["Ann", *gallery[0]], ["Bo", *gallery[1]]],
        common_mistakes={
            "halving the sum": totals.min() / 2,
            "choosing the other subject": totals.max(),
        },
        shows_effect=totals.argmin() != squared_distances.argmin(),
    )


def _generate_adaboost_rounds(rng: Generator) -> Question:
    weights = (rng.multinomial(76, rng.dirichlet([3] * 8)) + 3) / 100
    order = rng.permutation(8)
    first_mistakes = np.sort(order[:2])
    second_mistakes = np.sort(order[1:4])
    error = weights[first_mistakes].sum()
    stale_error = weights[second_mistakes].sum()
    updated_weights = weights / np.where(
        np.isin(range(8), first_mistakes), 2 * error, 2 * (1 - error)
    )
    errors = np.array([updated_weights[second_mistakes].sum(), stale_error])
    alpha, stale_alpha = np.log((1 - errors) / errors) / 2
    first_text = format_numbers(first_mistakes + 1)
    second_text = format_numbers(second_mistakes + 1)
    return Question(
        title="Two rounds of AdaBoost",
        chapter=14,
        text=f"""
        Eight examples have the weights in the table. This round's stump is wrong on examples
        {first_text}. The next round's is wrong on examples {second_text}.""",
        prompt=r"What is the next round's $\alpha = \frac{1}{2} \ln((1 - \epsilon) / \epsilon)$?",
        answer=alpha,
        explanation=(
            f"The first weighted error is {error:.2f}. The misclassified examples then share half "
            f"of the weight, so the weights become {format_numbers(updated_weights)}. The second "
            f"error is the sum for examples {second_text}: ε = {errors[0]:.4f}."
        ),
        table=[["Example", *range(1, 9)], ["Weight", *weights]],
        tolerance=0.004,
        common_mistakes={"not updating the weights": stale_alpha, "giving the error": errors[0]},
        shows_effect=error < stale_error and errors[0] < 0.47,
        marks=4,
    )


def _generate_depth_quantisation(rng: Generator) -> Question:
    parameters = rng.integers([3, 8, 70, 36], [10, 35, 150, 70])
    step, angle, distance, focal = parameters * [1, 1, 10, 10]
    width = step / np.tan(np.radians(angle))
    pixel_size = distance / focal
    return Question(
        title="Depth quantisation",
        chapter=16,
        text=f"""
        A depth camera with a focal length of {focal} pixels quantises depth in steps of {step}
        mm. A flat region of a cheek, {distance} mm away in the middle of the image, is rotated
        {angle}° from facing the camera. Its depth image consists of bands of constant depth.""",
        prompt="How many pixels wide is each band? Do not round to a whole number.",
        answer=width / pixel_size,
        explanation=(
            f"Depth changes by tan {angle}° per millimetre, so a band is {step} / tan {angle}° = "
            f"{width:.2f} mm wide. A pixel covers {distance} / {focal} = {pixel_size:.3f} mm. "
            "Divide the first by the second."
        ),
        common_mistakes={
            "giving the width in mm": width,
            "multiplying by a pixel's size": width * pixel_size,
        },
    )


def _generate_lighting_change(rng: Generator) -> Question:
    subject = sample_subject(rng)
    azimuth = int(rng.integers(35, 80))
    baseline, repeat, relit = (
        np.asarray(simulate_scan(rng, subject, Capture(light=(x, 20)), SMALL_CAMERA).photo)[..., 1]
        for x in (0, 0, azimuth)
    )
    counts = [np.bincount(lbp_bins(x).ravel(), minlength=BINS) for x in (baseline, repeat, relit)]
    noise_distance, lighting_distance = (
        _compute_chi_square_terms(counts[0], other).sum() for other in counts[1:]
    )
    return Question(
        title="LBP under a change of illumination",
        chapter=13,
        text=f"""
        `baseline`, `repeat` and `relit` are simulated photographs of one subject. For the last,
        the light source moved {azimuth}° to the side. Count each whole image's uniform LBP
        codes, at radius 1, in 59 bins. Find the chi-square distance from the first histogram to
        each of the others.""",
        prompt="What is the distance to `relit` divided by the distance to `repeat`?",
        answer=lighting_distance / noise_distance,
        explanation=(
            f"The distances are {lighting_distance:.1f} and {noise_distance:.1f}. The direction of "
            "the light changes which of two neighbours is brighter, so LBP is not invariant to "
            "it."
        ),
        common_mistakes={"inverting the ratio": noise_distance / lighting_distance},
        shows_effect=lighting_distance > 2 * noise_distance,
        variables={"baseline": baseline, "repeat": repeat, "relit": relit},
        imports=["from facefuse_lib.features.lbp import lbp_bins"],
    )


def _generate_depth_noise(rng: Generator) -> Question:
    radius = int(rng.integers(2, 6))
    clean = np.rint(100 * get_reference_face().depth[8:-8, 10:-10])
    noisy = np.rint(rng.normal(clean, rng.uniform(10, 90)))
    unit_radius_rate, large_radius_rate = (
        np.mean(lbp_codes(clean, r) != lbp_codes(noisy, r)) for r in (1, radius)
    )
    return Question(
        title="Noise in a depth image",
        chapter=13,
        text=f"""
        `clean` is the depth image of a simulated face, and `noisy` is the same with a scanner's
        noise. Find the fraction of all pixels whose LBP code the noise changes, at radius 1 and
        at radius {radius}.""",
        prompt="What is the first fraction divided by the second?",
        answer=unit_radius_rate / large_radius_rate,
        explanation=(
            f"Comparing lbp_codes gives {unit_radius_rate:.4f} and {large_radius_rate:.4f}. "
            "Farther neighbours differ more in depth, so noise less often changes their order."
        ),
        common_mistakes={"inverting the ratio": large_radius_rate / unit_radius_rate},
        shows_effect=unit_radius_rate > 1.2 * large_radius_rate,
        variables={"clean": clean, "noisy": noisy},
        imports=["from facefuse_lib.features.lbp import lbp_codes"],
    )


def _generate_joint_boosting(rng: Generator) -> Question:
    labels = rng.permutation(np.repeat([1, -1], 150))
    rounds = int(rng.integers(6, 13))
    depth, grey = (
        rng.normal(32 - np.outer(labels, rng.uniform(1, 5, 12)), 9).clip(0, LEVELS - 1).astype(int)
        for _ in range(2)
    )
    weights = rng.uniform(1, 2, len(labels))  # Unequal, so that no two stumps tie.
    pools = [Pool.from_levels(depth), Pool.from_levels(grey)]
    stumps = [stump for stump, _ in islice(adaboost(pools, labels, weights), rounds)]
    alpha_sums = np.bincount([x.pool for x in stumps], [x.alpha for x in stumps], 2)
    depth_fraction = alpha_sums[0] / alpha_sums.sum()
    depth_stump_count = sum(stump.pool == 0 for stump in stumps)
    return Question(
        title="Boosting over two feature pools",
        chapter=15,
        text=f"""
        Each row of `depth` and `grey` holds synthetic features of a pair of faces, and `labels`
        is +1 if the pair is mated. Make a pool of each, and boost over both pools together for
        {rounds} rounds, starting from `weights`.""",
        prompt=r"What fraction of the total $\alpha$ belongs to stumps on depth features?",
        answer=depth_fraction,
        explanation=(
            f"Depth has {depth_stump_count} of the stumps. The two pools' sums of alpha are "
            f"{format_numbers(alpha_sums)}."
        ),
        tolerance=RATE_TOLERANCE,
        common_mistakes={
            "counting the stumps": depth_stump_count / rounds,
            "giving grey's share": 1 - depth_fraction,
        },
        shows_effect=0 < depth_stump_count < rounds,
        variables={"depth": depth, "grey": grey, "labels": labels, "weights": weights},
        imports=[
            "from facefuse_lib.features.adaboost import adaboost",
            "from facefuse_lib.features.stump_search import Pool",
        ],
    )


def _generate_pose_breakdown(rng: Generator) -> Question:
    truth = sample_truth(rng, 250)
    yaw_limit = rng.integers(15, 26)
    yaw = rng.integers(-45, 46, len(truth))
    z_scores = sample_z_scores(rng, truth, 4 - np.abs(yaw) / rng.uniform(12, 30))
    failed = rng.random(len(truth)) < np.abs(yaw) / rng.uniform(120, 300)
    scores = to_distances(np.where(failed[:, None], np.nan, z_scores))
    probe_hits = hits(scores, truth)
    is_rotated = np.abs(yaw) > yaw_limit
    accuracy = probe_hits[is_rotated].mean()
    frontal_accuracy = probe_hits[~is_rotated].mean()
    return Question(
        title="Accuracy by pose",
        chapter=16,
        text="""
        `scores` holds synthetic distances, and `yaw` is each probe's rotation in degrees. A row
        of NaN is a scan that failed to register. Treat it as the book's studies do.""",
        prompt=(
            "What is the rank-1 accuracy on the probes that are rotated by more than "
            f"{yaw_limit}°, to either side?"
        ),
        answer=accuracy,
        explanation=(
            f"Average hits() over those {is_rotated.sum()} probes. The "
            f"{np.sum(is_rotated & failed)} that failed count as errors. The other probes have "
            f"{frontal_accuracy:.3f}."
        ),
        tolerance=RATE_TOLERANCE,
        common_mistakes={
            "dropping the scans that failed": probe_hits[is_rotated & ~failed].mean(),
            "counting rotations to one side only": probe_hits[yaw > yaw_limit].mean(),
        },
        shows_effect=frontal_accuracy > accuracy + 0.15,
        variables={"scores": scores, "truth": truth, "yaw": yaw},
        imports=["from facefuse_lib.evaluation import hits"],
    )


BY_HAND: Generators = {
    "lbp_code": _generate_lbp_code,
    "nearest_histogram": _generate_histogram_distance,
    "second_round": _generate_adaboost_rounds,
    "terraces": _generate_depth_quantisation,
}
IN_CODE: Generators = {
    "moving_lamp": _generate_lighting_change,
    "noisy_depth": _generate_depth_noise,
    "joint_boosting": _generate_joint_boosting,
    "failures_count": _generate_pose_breakdown,
}
