"""One student's instance of a question, and the rejection sampling that selects it."""

import io
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from inspect import cleandoc
from typing import TYPE_CHECKING

import numpy as np

from facefuse_lib.course.homework.serialisation import Variable
from facefuse_lib.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_DRAWS = 2000
RATE_TOLERANCE = 0.00101  # Accepts three decimals, rounded or truncated.
FIGURE_SIZE = (5.6, 4.2)  # Inches. An exam prints it at this size.


@dataclass(frozen=True)
class Question:
    """One instance of a question whose answer is one number.

    Attributes:
        title: The heading.
        chapter: The number of the chapter that teaches the topic.
        text: The problem statement, in Markdown with LaTeX between dollar signs.
        prompt: The final question, which is printed in bold.
        answer: The correct value.
        explanation: The working, for the feedback and the marking scheme.
        table: Rows of cells, the header first.
        tolerance: The maximum absolute error. By default, 1% of `answer`. With `RATE_TOLERANCE`,
            homework may also give the answer as a percentage.
        common_mistakes: The value that each mistake gives, by its description in the feedback.
        shows_effect: Whether this instance exhibits the effect that the question teaches.
        variables: A coding question's data, by name. An exam omits such a question.
        imports: A coding question's import statements.
        figure: A function that draws on the Matplotlib axes that it is given.
        marks: What the question is worth in an exam. In homework it is worth 1.
        week: The week in which it is set. By default, that of `chapter` in the six-week plan.
        allows_printed_answer: Whether `answer` may be 0, or a number that the question prints.
    """

    title: str
    chapter: int
    text: str
    prompt: str
    answer: float
    explanation: str
    table: Sequence[Sequence] = ()
    tolerance: float | None = None
    common_mistakes: Mapping[str, float] = field(default_factory=dict)
    shows_effect: bool | np.bool_ = True
    variables: Mapping[str, Variable] = field(default_factory=dict)
    imports: Sequence[str] = ()
    figure: "Callable[[Axes], object] | None" = None
    marks: int = 3
    week: int | None = None
    allows_printed_answer: bool = False

    @property
    def absolute_tolerance(self) -> float:
        """`tolerance`, or its default."""
        return float(0.01 * abs(self.answer) if self.tolerance is None else self.tolerance)

    @property
    def statement(self) -> str:
        """The text and the table, as Markdown."""
        cells = ([str(cell).replace("|", r"\|") for cell in row] for row in self.table)
        rows = [f"| {' | '.join(row)} |" for row in cells]
        if rows:
            rows.insert(1, "|---" * len(self.table[0]) + "|")
        # Marking finds the prompt as the first line that begins in bold.
        text = re.sub(r"(?m)^\*\*", " **", cleandoc(self.text))
        return "\n\n".join(filter(None, [text, "\n".join(rows)]))

    @property
    def bold_prompt(self) -> str:
        """The prompt, as one line of Markdown."""
        return f"**{' '.join(self.prompt.replace('**', '').split())}**"

    @property
    def markdown(self) -> str:
        """The statement and the prompt."""
        return f"{self.statement}\n\n{self.bold_prompt}"

    @property
    def rejection_reason(self) -> str | None:
        """Why this instance must be drawn again, or None if it can be set."""
        if not self.shows_effect:
            return "shows_effect is false"
        distractors = {f"common_mistakes[{name!r}]": x for name, x in self.common_mistakes.items()}
        if not self.allows_printed_answer:
            for number in ["0", *re.findall(r"\d+\.?\d*", self.markdown)]:
                distractors[f"{number} (allows_printed_answer=True permits that)"] = float(number)
        for description, value in distractors.items():
            if not abs(value - self.answer) > 2 * self.absolute_tolerance:
                return f"answer={self.answer:g} is within twice its tolerance of {description}"
        return None


QuestionGenerator = Callable[[np.random.Generator], Question]
Generators = dict[str, QuestionGenerator]  # By label. The label seeds each student's numbers.


def sample_question(label: str, generator: QuestionGenerator, rng: np.random.Generator) -> Question:
    """Return the first instance that `generator` draws and that has no `rejection_reason`."""
    for _ in range(MAX_DRAWS):
        question = generator(rng)
        if not (reason := question.rejection_reason):
            return question
    raise InputError(
        f"{label}: all of {MAX_DRAWS} draws were rejected, the last because {reason}. Change the "
        "numbers that it draws, or its tolerance."
    )


def render_figure(draw: "Callable[[Axes], object]", image_format: str) -> bytes:
    """Return a question's figure as a file of `image_format`, such as "png" or "svg"."""
    from matplotlib import style
    from matplotlib.figure import Figure

    buffer = io.BytesIO()
    with style.context("default"):
        figure = Figure(FIGURE_SIZE, layout="constrained")
        draw(figure.subplots())
        figure.savefig(buffer, format=image_format)
    return buffer.getvalue()


def format_to_tolerance(value: float, tolerance: float) -> str:
    """Return `value` with enough decimals to show two significant figures of `tolerance`.

    >>> format_to_tolerance(12.345678, 0.001), format_to_tolerance(12345.0, 0.5)
    ('12.3457', '12345')
    """
    decimals = 1 - math.floor(math.log10(tolerance)) if tolerance else 10
    return np.format_float_positional(float(value), max(decimals, 0), trim="-")


def format_numbers(numbers: Iterable[float]) -> str:
    """Return a comma-separated list, to four significant figures."""
    return ", ".join(f"{number:.4g}" for number in numbers)
