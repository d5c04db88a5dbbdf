"""An example of a question of your own.

Copy this file to a name that does not begin with an underscore, such as `questions/rejections.py`,
and edit the copy. `facefuse homework make` and `facefuse exam` then check it and set it.
Students never get this file. The book's page "Homework and exams" describes every field.
"""

import numpy as np

from facefuse_lib.course.homework import RATE_TOLERANCE, Question


def generate(rng: np.random.Generator) -> Question:
    """Return the question for one student, or for one version of an exam."""
    # Draw every random number from `rng`, so that a sheet can be generated again.
    attempt_count = rng.integers(200, 500)
    failure_count = rng.integers(10, 40)
    non_match_count = rng.integers(10, 60)
    frr = (failure_count + non_match_count) / attempt_count
    fnmr = non_match_count / (attempt_count - failure_count)
    return Question(
        title="FRR with failures to acquire",
        # The chapter decides the week. For a chapter of your own, add a line such as `week=3,`.
        chapter=1,
        # Markdown. LaTeX goes between dollar signs; write rf"..." if it has backslashes.
        text=f"""
        Enrolled subjects make {attempt_count} attempts, and each claims their own identity. The
        sensor fails to acquire a sample in {failure_count} attempts. Of the others,
        {non_match_count} give a false non-match.""",
        prompt="What is the FRR, as a fraction?",
        answer=frr,
        # The working, for the student's feedback and for the marking scheme.
        explanation=(
            "The FRR counts failures to acquire as rejections: "
            f"({failure_count} + {non_match_count}) / {attempt_count} = {frr:.4f}."
        ),
        # The fields below are optional.
        tolerance=RATE_TOLERANCE,  # About 0.001. The default is 1% of the answer.
        common_mistakes={"giving the FNMR": fnmr},  # Feedback: "Yours results from giving ...".
        shows_effect=frr > 1.2 * fnmr,  # If this is false, the numbers are drawn again.
        marks=2,  # In an exam.
    )
