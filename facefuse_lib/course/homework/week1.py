"""Week 1: scores and scans (chapters 1 to 3)."""

from math import dist

import numpy as np
from numpy.random import Generator

from facefuse_lib.course.homework.question import (
    RATE_TOLERANCE,
    Generators,
    Question,
    format_numbers,
)
from facefuse_lib.course.homework.serialisation import make_truth
from facefuse_lib.course.homework.synthetic_scans import (
    get_reference_face,
    sample_subject,
    simulate_scan,
)
from facefuse_lib.course.homework.synthetic_scores import (
    GALLERY_SIZE,
    sample_truth,
    sample_z_scores,
    to_distances,
    to_similarities,
)
from facefuse_lib.data.simulation import Capture
from facefuse_lib.evaluation import (
    comparisons,
    error_rates,
    fnir_at_fpir,
    fnmr_at_fmr,
    rank_accuracy,
)
from facefuse_lib.registration import register


def _generate_threshold_cost(rng: Generator) -> Question:
    genuine = np.sort(rng.integers(10, 60, rng.integers(7, 12)))
    impostor = np.sort(rng.integers(35, 95, rng.integers(11, 15)))
    threshold = impostor[rng.integers(1, 4)]
    cost_ratio = rng.integers(3, 21)
    fmr = np.mean(impostor <= threshold)
    fnmr = np.mean(genuine > threshold)
    return Question(
        title="The cost of a threshold",
        chapter=1,
        text=f"""
        A matcher gives distances, and a comparison is a match at {threshold} or less.

        - Genuine (mated) comparisons: {format_numbers(genuine)}
        - Impostor (non-mated) comparisons: {format_numbers(impostor)}

        A false match costs {cost_ratio} times as much as a false non-match.""",
        prompt=f"What is the cost, {cost_ratio} × FMR + FNMR, with both rates as fractions?",
        answer=cost_ratio * fmr + fnmr,
        explanation=(
            f"The FMR is {np.sum(impostor <= threshold)}/{len(impostor)} = {fmr:.4f}, and the FNMR "
            f"is {np.sum(genuine > threshold)}/{len(genuine)} = {fnmr:.4f}. The cost is "
            f"{cost_ratio} × {fmr:.4f} + {fnmr:.4f}."
        ),
        common_mistakes={
            "reading the distances as similarities": cost_ratio * np.mean(impostor >= threshold)
            + np.mean(genuine < threshold),
            "rejecting a score that equals the threshold": cost_ratio
            * np.mean(impostor < threshold)
            + np.mean(genuine >= threshold),
            "exchanging FMR and FNMR": cost_ratio * fnmr + fmr,
        },
        shows_effect=0 < fnmr < 0.5,
    )


def _generate_stereo_baseline(rng: Generator) -> Question:
    focal = 10 * rng.integers(50, 140)
    distance = 10 * rng.integers(60, 160)
    subpixel_steps = rng.choice([4, 8, 16])
    depth_step = rng.integers(8, 31) / 10
    baseline = distance**2 / (subpixel_steps * focal * depth_step)
    return Question(
        title="The baseline of a depth camera",
        chapter=2,
        text=f"""
        A depth camera has a focal length of {focal} pixels, and measures disparity in steps of
        1/{subpixel_steps} pixel. Faces will be {distance} mm away.""",
        prompt=f"What baseline, in mm, gives a depth step of {depth_step} mm at that distance?",
        answer=baseline,
        explanation=(
            "As z = f b / d, a step e of disparity is a step z² e / (f b) of depth. So b = z² e / "
            f"(f × depth step) = {distance}² / ({subpixel_steps} × {focal} × {depth_step})."
        ),
        common_mistakes={"taking a whole pixel as the step": baseline * subpixel_steps},
        shows_effect=30 < baseline < 400,
    )


def _generate_icp_steps(rng: Generator) -> Question:
    model = np.cumsum([0, *rng.integers(8, 45, 3)])
    scan = model + rng.choice([-1, 1]) * rng.integers(6, 20) + rng.integers(-2, 3, 4)
    shifts = [0.0]
    correspondences = []
    is_unambiguous = True
    for _ in range(2):
        distances = np.abs((scan + shifts[-1])[:, None] - model)
        is_unambiguous &= bool(np.diff(np.sort(distances)[:, :2]).min() > 0.4)
        correspondences.append(model[distances.argmin(axis=1)])
        shifts.append(np.mean(correspondences[-1] - scan))
    residuals = correspondences[-1] - scan - shifts[-1]
    model_text = format_numbers(model)
    return Question(
        title="Two steps of ICP",
        chapter=3,
        text=f"""
        On a line, the average face has points at {model_text} mm, and a scan has points at
        {format_numbers(scan)} mm. A step of ICP pairs each scan point with the nearest point of
        the average face, at any distance. It then translates the scan to minimise the sum of the
        squared residuals.""",
        prompt=(
            "After two steps, what is the sum of the squared residuals of the second step's "
            "pairs, in mm²?"
        ),
        answer=np.sum(residuals**2),
        explanation=(
            f"The first correspondences are {format_numbers(correspondences[0])}, and the "
            f"translation is the mean residual, {shifts[1]:g}. The second are "
            f"{format_numbers(correspondences[1])}, and the total translation becomes "
            f"{shifts[2]:g}. The residuals are then {format_numbers(residuals)}. Add their "
            "squares."
        ),
        common_mistakes={"stopping after one step": 4 * np.var(correspondences[0] - scan)},
        shows_effect=is_unambiguous and np.sum(residuals**2) > 20,
        marks=4,
    )


def _generate_threshold_transfer(rng: Generator) -> Question:
    development_truth = sample_truth(rng)
    truth = sample_truth(rng)
    d_prime = rng.uniform(1.8, 3.4)
    fmr_percent = rng.integers(1, 4)
    development = to_distances(sample_z_scores(rng, development_truth, d_prime))
    evaluation = to_distances(sample_z_scores(rng, truth, d_prime - 0.3) - 0.2)
    development_rates = fnmr_at_fmr(comparisons(development, development_truth), fmr_percent / 100)
    evaluation_rates = error_rates(comparisons(evaluation, truth), development_rates.threshold)
    oracle_rates = fnmr_at_fmr(comparisons(evaluation, truth), fmr_percent / 100)
    return Question(
        title="A threshold on new subjects",
        chapter=1,
        text=f"""
        `development` and `evaluation` hold a matcher's synthetic distances on two groups of
        subjects. Fix the most lenient threshold whose FMR on the development set is at most
        {fmr_percent}%.""",
        prompt="What is the FNMR at that threshold on the evaluation set?",
        answer=evaluation_rates.fnmr,
        explanation=(
            "fnmr_at_fmr on the development set gives the threshold "
            f"{development_rates.threshold:.0f} and an FNMR of {development_rates.fnmr:.3f}. "
            "error_rates applies it to the evaluation scores, where the FNMR is higher."
        ),
        tolerance=RATE_TOLERANCE,
        common_mistakes={
            "reporting the development set's FNMR": development_rates.fnmr,
            "choosing the threshold on the evaluation set": oracle_rates.fnmr,
        },
        shows_effect=evaluation_rates.fnmr > development_rates.fnmr + 0.05,
        variables={
            "development": development,
            "development_truth": development_truth,
            "evaluation": evaluation,
            "truth": truth,
        },
        imports=["from facefuse_lib.evaluation import comparisons, error_rates, fnmr_at_fmr"],
    )


def _generate_watch_list(rng: Generator) -> Question:
    truth = make_truth(rng.integers(GALLERY_SIZE * 3 // 2, size=rng.integers(250, 350)))
    scores = to_similarities(sample_z_scores(rng, truth, rng.uniform(2.2, 3.6)))
    fpir_percent = rng.integers(3, 11)
    rates = fnir_at_fpir(scores, truth, fpir_percent / 100)
    closed_set_error = 1 - rank_accuracy(scores, truth)
    return Question(
        title="Open-set identification",
        chapter=1,
        text=f"""
        `scores` holds synthetic similarities to the subjects on a watch list. Some probes are
        non-mated: their subjects are not on the list. An operator sets the most lenient
        threshold whose FPIR is at most {fpir_percent}%.""",
        prompt="What is the FNIR at that threshold, at rank 1?",
        answer=float(rates.fnir),
        explanation=(
            "fnir_at_fpir gives the fraction of mated probes that are not identified. With no "
            f"threshold it is only {closed_set_error:.3f}."
        ),
        tolerance=RATE_TOLERANCE,
        common_mistakes={"leaving out the threshold": closed_set_error},
        shows_effect=float(rates.fnir) > closed_set_error + 0.1,
        variables={"scores": scores, "truth": truth},
        imports=["from facefuse_lib import evaluation"],
    )


def _generate_nose_tip(rng: Generator) -> Question:
    yaw, pitch, x, y = rng.uniform([-25, -12, -25, -25], [25, 12, 25, 25])
    capture = Capture(yaw, pitch, shift=(x, y, 0))
    scan = simulate_scan(rng, sample_subject(rng), capture)
    face = register(scan, get_reference_face())
    nose_tip = np.linalg.inv(face.motion)[:3, 3]
    nearest_point = scan.points[scan.points[:, 2].argmax()]
    distance = dist(nearest_point, nose_tip)
    return Question(
        title="Locating the nose tip",
        chapter=3,
        text="""
        `points` is a simulated scan, in mm, with z towards the scanner. Register it to
        `reference_face()`, whose nose tip is at the origin. The result's `motion` maps the
        scan's frame to that face's frame. Use it to locate the nose tip in the scan.""",
        prompt="How many mm is the scan's point of largest z from that nose tip?",
        answer=distance,
        explanation=(
            f"The inverse transform takes the origin to ({format_numbers(nose_tip)}). The point of "
            f"largest z is ({format_numbers(nearest_point)})."
        ),
        tolerance=1.0,
        common_mistakes={
            "applying the transform in place of its inverse": dist(
                nearest_point, face.motion[:3, 3]
            )
        },
        shows_effect=not face.failure
        and distance > 20
        and dist(nose_tip, capture.motion[:3, 3]) < 15
        and np.sum(scan.points[:, 2] == nearest_point[2]) == 1,
        variables={"points": scan.points},
        imports=[
            "from facefuse_lib import Scan",
            "from facefuse_lib.geometry import move",
            "from facefuse_lib.registration import reference_face, register",
        ],
    )


BY_HAND: Generators = {
    "cost_of_a_threshold": _generate_threshold_cost,
    "baseline": _generate_stereo_baseline,
    "icp_on_a_line": _generate_icp_steps,
}
IN_CODE: Generators = {
    "honest_threshold": _generate_threshold_transfer,
    "watch_list": _generate_watch_list,
    "nearest_is_not_the_nose": _generate_nose_tip,
}
