"""Week 2: four shape matchers (chapters 4 to 7)."""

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
from facefuse_lib.course.homework.synthetic_scores import GALLERY_SIZE
from facefuse_lib.data.simulation import Capture
from facefuse_lib.features.curvature import principal_curvatures, shape_index
from facefuse_lib.features.subspaces import Subspace, lda, pca
from facefuse_lib.matchers.distances import euclidean
from facefuse_lib.registration import register


def _generate_point_cloud_distance(rng: Generator) -> Question:
    residuals = rng.integers(-9, 10, (2, 4, 3))
    hole = rng.integers(4)
    lengths = np.linalg.norm(residuals, axis=2)
    observed_lengths = np.delete(lengths, hole, axis=1)
    totals = observed_lengths.sum(axis=1)
    return Question(
        title="Point cloud distance with a hole",
        chapter=4,
        text=f"""
        The table gives the vectors, in mm, from a probe's four points to the corresponding
        points of Ann's two references. The probe's point {hole + 1} was not observed: it was
        interpolated to fill a hole.""",
        prompt=(
            "What is the point cloud (PC) distance from the probe to Ann, over the observed "
            "points only and rescaled to all four?"
        ),
        answer=totals.min() * 4 / 3,
        explanation=(
            f"At the three observed points, the lengths are {format_numbers(observed_lengths[0])} "
            f"and {format_numbers(observed_lengths[1])}. The sums are {format_numbers(totals)}. "
            f"Ann's distance is the smaller sum, rescaled: {totals.min():.4g} × 4/3."
        ),
        table=[
            ["Point", 1, 2, 3, 4],
            *(
                [f"Reference {k}", *(f"({format_numbers(x)})" for x in row)]
                for k, row in enumerate(residuals, 1)
            ),
        ],
        common_mistakes={
            "not rescaling the sum": totals.min(),
            "counting the interpolated point": lengths.sum(axis=1).min(),
            "averaging the references": totals.mean() * 4 / 3,
        },
        marks=4,
    )


def _generate_fisher_ratio(rng: Generator) -> Question:
    a, c = rng.integers(3, 13, 2)
    b = rng.integers(2, 8)
    mean_difference = rng.integers(-6, 7, 2)
    within_scatter = np.array([[a, b], [b, c + b]])
    axis = np.linalg.pinv(within_scatter) @ mean_difference
    delta_text = format_numbers(mean_difference)
    ratio = float(mean_difference @ axis)
    naive_ratio = float(
        (mean_difference @ mean_difference) ** 2
        / max(mean_difference @ within_scatter @ mean_difference, 1)
    )
    return Question(
        title="Fisher's criterion",
        chapter=5,
        text=rf"""
        The means of two subjects differ by $\delta = ({delta_text})$. The within-class scatter
        $S_W$ has the rows $({a}, {b})$ and $({b}, {c + b})$. Along an axis $a$, their separation
        is $J = (a^\top \delta)^2 / (a^\top S_W a)$.""",
        prompt="What is $J$ along LDA's axis?",
        answer=ratio,
        explanation=(
            f"The determinant of S_W is {a * (c + b) - b * b}. The axis is the inverse of S_W "
            f"times δ: ({format_numbers(axis)}). J is its inner product with δ = ({delta_text}). "
            f"Along δ itself, J is only {naive_ratio:.3g}."
        ),
        common_mistakes={"using the line between the means as the axis": naive_ratio},
        shows_effect=a * (c + b) > b * b and ratio > 1.2 * naive_ratio,
        marks=4,
    )


def _generate_profile_offset(rng: Generator) -> Question:
    template = np.array([-31, -22, -12, 0, -14, -9, -18]) + rng.integers(-3, 4, 7)
    residuals = rng.integers(3, 8) + rng.integers(-45, 46, 7) / 10
    min_distance = np.abs(residuals - np.median(residuals)).sum()
    return Question(
        title="A profile with a depth offset",
        chapter=6,
        text="""
        The table gives depths, in mm, along one profile. Registration has left the probe too
        near the scanner. You may correct that by subtracting one number from all of its depths.""",
        prompt="What is the smallest profile (PRO) distance that you can obtain?",
        answer=min_distance,
        explanation=(
            f"The differences are {format_numbers(residuals)}. A sum of absolute values is minimal "
            f"when their median, {np.median(residuals):.1f}, is subtracted. The distance is then "
            f"the sum of {format_numbers(np.abs(residuals - np.median(residuals)))}."
        ),
        table=[
            ["Point", *range(1, 8)],
            ["Reference", *template],
            ["Probe", *np.round(template + residuals, 1)],
        ],
        common_mistakes={
            "subtracting the mean, which minimises squared residuals": np.abs(
                residuals - residuals.mean()
            ).sum(),
            "not translating the probe": np.abs(residuals).sum(),
        },
    )


def _generate_shape_index(rng: Generator) -> Question:
    a, b, c = rng.integers([-40, 5, -40], [41, 50, 41]) / 1000
    k2, k1 = np.linalg.eigvalsh([[2 * a, b], [b, 2 * c]])
    index = float(shape_index(k1, k2))
    return Question(
        title="The shape index of a patch",
        chapter=7,
        text=f"""
        The patch $h = {a:g} u^2 {b:+g} uv {c:+g} v^2$ is fitted around a point of a face.
        Heights $h$ are measured outwards.""",
        prompt="What is the shape index there, on the scale from cup, 0, to cap, 1?",
        answer=index,
        explanation=(
            f"The principal curvatures are the eigenvalues of the matrix with rows ({2 * a:g}, "
            f"{b:g}) and ({b:g}, {2 * c:g}): {format_numbers([k1, k2])}. S = 1/2 - atan2(k1 + k2, "
            "k1 - k2) / pi."
        ),
        tolerance=0.003,
        common_mistakes={
            "measuring heights inwards": 1 - index,
            "leaving out the uv term": float(shape_index(np.maximum(a, c), np.minimum(a, c))),
        },
        marks=4,
    )


def _generate_expression_cost(rng: Generator) -> Question:
    subject = sample_subject(rng)
    name = str(rng.choice(["smile", "surprise", "puff"]))
    captures = Capture(), Capture(*rng.normal(0, 3, 3)), Capture(expression=name)
    scans = [simulate_scan(rng, subject, capture) for capture in captures]
    faces = [register(scan, get_reference_face()) for scan in scans]
    if any(face.failure for face in faces):
        return _generate_expression_cost(rng)
    neutral_distance, expressive_distance = (
        np.linalg.norm(x.points - faces[0].points, axis=1).sum() for x in faces[1:]
    )
    return Question(
        title="The effect of an expression",
        chapter=4,
        text=f"""
        `enrolled`, `neutral` and `expressive` are the points of three simulated scans of one
        subject. The last has the expression "{name}". Register each to `reference_face()`. Find
        PC's distance, over all the corresponding points, from each probe to the enrolled scan.""",
        prompt=(
            "By how much does the expressive probe's distance exceed the neutral probe's, in mm?"
        ),
        answer=expressive_distance - neutral_distance,
        explanation=(
            f"The sums of the distances between corresponding points are {expressive_distance:.0f} "
            f"and {neutral_distance:.0f} mm."
        ),
        tolerance=0.02 * (expressive_distance - neutral_distance),
        common_mistakes={"giving the expressive probe's distance alone": expressive_distance},
        shows_effect=expressive_distance > 1.5 * neutral_distance,
        variables={
            name: scan.points
            for name, scan in zip(("enrolled", "neutral", "expressive"), scans, strict=True)
        },
        imports=[
            "from facefuse_lib import Scan",
            "from facefuse_lib.registration import reference_face, register",
        ],
    )


def _generate_lda_gain(rng: Generator) -> Question:
    subject_count = GALLERY_SIZE
    dims = int(rng.integers(4, 9))
    gallery_ids = np.repeat(np.arange(subject_count), 4)
    truth = rng.integers(subject_count, size=rng.integers(150, 225))
    means = rng.normal(0, rng.uniform(1, 2), (subject_count, 16))
    nuisance = rng.normal(0, rng.uniform(1, 2.5), (3, 16))
    gallery, probes = (
        np.rint(
            100 * rng.normal(means[subject_ids] + rng.normal(size=(len(subject_ids), 3)) @ nuisance)
        )
        for subject_ids in (gallery_ids, truth)
    )

    def compute_accuracy(space: Subspace) -> float:
        nearest = euclidean(space.project(probes), space.project(gallery)).argmin(axis=1)
        return float(np.mean(gallery_ids[nearest] == truth))

    lda_accuracy = compute_accuracy(lda(gallery, gallery_ids, dims))
    pca_accuracy = compute_accuracy(pca(gallery, dims))
    return Question(
        title="LDA against PCA",
        chapter=5,
        text=f"""
        Each row of `gallery` and `probes` is a synthetic feature vector, and `gallery_ids` and
        `truth` give the subjects. Learn {dims} axes from the gallery by `pca`, and {dims} by
        `lda` with its default regularisation. In each space, identify a probe by the nearest
        gallery row.""",
        prompt="What is LDA's rank-1 accuracy minus PCA's?",
        answer=lda_accuracy - pca_accuracy,
        explanation=(
            f"LDA scores {lda_accuracy:.4f} and PCA {pca_accuracy:.4f}: PCA's axes follow a large "
            "variation that is unrelated to identity."
        ),
        tolerance=RATE_TOLERANCE,
        common_mistakes={"giving LDA's accuracy alone": lda_accuracy},
        shows_effect=lda_accuracy > pca_accuracy + 0.1,
        variables={
            "gallery": gallery,
            "gallery_ids": gallery_ids,
            "probes": probes,
            "truth": truth,
        },
        imports=[
            "from facefuse_lib.features.subspaces import lda, pca",
            "from facefuse_lib.matchers.distances import euclidean",
        ],
    )


def _generate_curvature_noise(rng: Generator) -> Question:
    cylinder_radius = rng.integers(30, 60)
    radius_1 = int(rng.integers(5, 8))
    radius_2 = int(rng.integers(11, 16))
    x, y = rng.uniform(-20, 20, (2, 1200))
    z = (
        np.sqrt(cylinder_radius**2 - x**2)
        - cylinder_radius
        + rng.normal(0, rng.uniform(0.15, 0.6), len(x))
    )
    cloud = np.column_stack([x, y, z]).astype(np.float16).astype(float)
    query_points = np.outer(np.arange(-8.0, 9), [0, 1, 0])
    normals = np.tile([0.0, 0, 1], (len(query_points), 1))
    errors = [
        np.abs(
            shape_index(*principal_curvatures(cloud, query_points, normals, r)[:2]) - 0.75
        ).mean()
        for r in (radius_1, radius_2)
    ]
    return Question(
        title="Curvature under noise",
        chapter=7,
        text=f"""
        `cloud` is a noisy, synthetic scan of the outside of a cylinder, so you know its true
        shape index. Estimate the index at `query_points`, whose `normals` are given, with a
        radius of {radius_1} mm, and again with {radius_2} mm. Find the mean absolute error for
        each radius.""",
        prompt="How many times as large is the error with the smaller radius?",
        answer=errors[0] / errors[1],
        explanation=(
            f"A cylinder is a ridge, of index 0.75. The mean errors are {format_numbers(errors)}."
        ),
        common_mistakes={"inverting the ratio": errors[1] / errors[0]},
        shows_effect=errors[0] > 2 * errors[1],
        variables={"cloud": cloud, "query_points": query_points, "normals": normals},
        imports=["from facefuse_lib.features.curvature import principal_curvatures, shape_index"],
    )


BY_HAND: Generators = {
    "point_cloud_with_a_hole": _generate_point_cloud_distance,
    "fisher_ratio": _generate_fisher_ratio,
    "profile_out_of_depth": _generate_profile_offset,
    "shape_of_a_patch": _generate_shape_index,
}
IN_CODE: Generators = {
    "expression": _generate_expression_cost,
    "lda_against_pca": _generate_lda_gain,
    "curvature_under_noise": _generate_curvature_noise,
}
