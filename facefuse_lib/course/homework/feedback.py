"""The mark for each answer, and the feedback that explains it to the student."""

from itertools import count
from pathlib import Path

from facefuse_lib.course.homework.answers import Answer, Answers
from facefuse_lib.course.homework.key import Solution, create_private_directory
from facefuse_lib.course.homework.question import format_to_tolerance


def compute_marks(answers: Answers, solutions: list[Solution]) -> list[int | None]:
    """Return per question 1 if correct, 0 if incorrect or blank, and None if it needs review."""
    marks: list[int | None] = []
    for number, solution in enumerate(solutions, 1):
        answer = answers.get(number)
        if answer and solution.accepts(answer.value):
            marks.append(1)
        else:
            marks.append(None if answer and answer.review_reason else 0)
    return marks


def _explain_mark(answer: Answer | None, solution: Solution) -> str:
    expected = f"The answer is {format_to_tolerance(solution.answer, solution.tolerance)}."
    if answer is None:
        return f"You gave no answer. {expected}"
    if answer.value is None or (answer.review_reason and not solution.accepts(answer.value)):
        return f"Your lecturer will review this, because {answer.review_reason}. {expected}"
    value = solution.convert_percentage(answer.value)
    conversion = "" if value == answer.value else ", read as a percentage"
    submitted = f"You gave {answer.value:.6g}{conversion}."
    if solution.accepts(answer.value):
        return f"{submitted} That is correct."
    causes = [
        description
        for description, mistaken_value in solution.common_mistakes.items()
        if abs(value - mistaken_value) <= solution.tolerance
    ]
    if value == float(f"{solution.answer:.2g}"):
        causes = ["rounding to fewer than three significant figures"]
    cause = f" Yours results from {causes[0]}." if causes else ""
    return f"{submitted} {expected}{cause}"


def format_feedback(answers: Answers, solutions: list[Solution]) -> str:
    """Return one student's feedback, which refers to no other sheet."""
    marks = compute_marks(answers, solutions)
    pending = f", with {marks.count(None)} still to be reviewed" if None in marks else ""
    paragraphs = [f"Total: {marks.count(1)} of {len(marks)}{pending}"]
    for number, (solution, mark) in enumerate(zip(solutions, marks, strict=True), 1):
        status = "to be reviewed" if mark is None else f"{mark} of 1"
        heading = f"{number}. {solution.title} (chapter {solution.chapter}): {status}"
        verdict = _explain_mark(answers.get(number), solution)
        paragraphs.append(f"{heading}\n{verdict}\n{solution.explanation}")
    return "\n\n".join(paragraphs)


def write_feedback(text_by_name: dict[str, str], homework_directory: Path) -> Path:
    """Write the files to a new directory, unless an existing one has identical contents.

    An existing directory is never overwritten, since the lecturer may have edited it.
    """
    contents = {name: text.encode(errors="replace") for name, text in text_by_name.items()}
    names = (f"feedback-{number}" if number > 1 else "feedback" for number in count(1))
    while (directory := homework_directory / next(names)).exists():
        if {x.name: x.read_bytes() for x in directory.glob("*.txt") if x.is_file()} == contents:
            return directory
    create_private_directory(directory)
    for name, content in contents.items():
        (directory / name).write_bytes(content)
    return directory
