"""Loading and validating a lecturer's own questions, which are Python files in `questions/`."""

import math
import re
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from numbers import Real
from pathlib import Path
from types import ModuleType

import numpy as np

from facefuse_lib.course.homework.cells import IMPORT_PATTERN
from facefuse_lib.course.homework.question import (
    Generators,
    Question,
    QuestionGenerator,
    render_figure,
    sample_question,
)
from facefuse_lib.course.homework.serialisation import is_serialisable, serialise_data
from facefuse_lib.errors import InputError

EXAMPLE_PATH = Path(__file__).with_name("example_question.py")
EXAMPLE_NAME = "_example.py"  # Its name in a new course.
TRIAL_COUNT = 5  # The instances that are drawn to check a file.


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    """Convert any exception to an `InputError` that names `path` and, if possible, the line."""
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        location = f"{path}, line {lines[-1]}" if lines else str(path)
        cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(f"{location}: {str(cause).rstrip('.')}. Correct the file.") from error


def _require(condition: object, question: Question, field: str, expected: str) -> None:
    if not condition:
        raise InputError(f"{field}={getattr(question, field)!r:.80} must be {expected}")


def _validate_fields(question: Question) -> None:
    """Reject a field that would break a sheet, or that could not be marked."""
    for field in ("title", "text", "prompt", "explanation"):
        value = getattr(question, field)
        _require(isinstance(value, str) and value.strip(), question, field, "a non-empty string")
        has_control_character = re.search(r"[\a\b\f\v\r]|\t(imes|heta|au|op|ext|an|ilde)", value)
        _require(not has_control_character, question, field, 'a raw string, r"...", for its LaTeX')
        _require(not re.search(r"!\[.*\]\(", value), question, field, "free of images: use figure")
    _require("\n" not in question.title, question, "title", "one line")
    for field in ("chapter", "marks", *(["week"] if question.week is not None else [])):
        value = getattr(question, field)
        is_valid = isinstance(value, int | np.integer) and bool(value > 0)
        _require(is_valid, question, field, "a positive integer")
    _require(isinstance(question.answer, Real), question, "answer", "one number")
    if question.tolerance is not None:
        is_valid = isinstance(question.tolerance, Real) and 0 <= question.tolerance < math.inf
        _require(is_valid, question, "tolerance", "a finite number that is not negative")
    mistakes = question.common_mistakes
    is_valid = isinstance(mistakes, Mapping) and all(
        isinstance(name, str) and isinstance(value, Real) for name, value in mistakes.items()
    )
    _require(is_valid, question, "common_mistakes", "a dict from descriptions to numbers")
    is_valid = all(isinstance(row, list | tuple | np.ndarray) for row in question.table)
    is_valid = is_valid and len({len(row) for row in question.table}) <= 1
    _require(is_valid, question, "table", "a list of rows of equal length")
    is_valid = all(IMPORT_PATTERN.fullmatch(statement) for statement in question.imports)
    _require(is_valid, question, "imports", 'a list such as ["import numpy as np"]')
    for name, variable in question.variables.items():
        if not (name.isidentifier() and is_serialisable(variable)):
            raise InputError(
                f"variables[{name!r}] must have a Python identifier as its name, and be a NumPy "
                "array of numbers or booleans, or Scores with the default labels"
            )


def _draw_validated(path: Path, generate: QuestionGenerator, rng: np.random.Generator) -> Question:
    """Call a file's `generate`, and validate the result."""
    with _translate_errors(path):
        question = generate(rng)
        if not isinstance(question, Question):
            raise InputError(f"generate(rng) returned {question!r:.80}, and must return a Question")
        _validate_fields(question)
        if question.shows_effect:
            _require(math.isfinite(question.answer), question, "answer", "finite")
    if draw := question.figure:
        return replace(question, figure=_translate_errors(path)(draw))
    return question


def _load_generator(path: Path) -> QuestionGenerator:
    """Execute a file, without writing bytecode beside it, and return its validated `generate`."""
    module = ModuleType(f"facefuse_question_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # Defining a dataclass looks its module up.
    with _translate_errors(path):
        exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
        if not callable(generate := getattr(module, "generate", None)):
            raise InputError(
                "it must define generate(rng), unless its name begins with an underscore"
            )
    return partial(_draw_validated, path, generate)


def _check_generator(path: Path, generator: QuestionGenerator) -> list[str]:
    """Draw some instances, reject a faulty generator, and return warnings about the others."""
    seeds = [0, *range(TRIAL_COUNT)]
    repeated, *instances = (
        sample_question(str(path), generator, np.random.default_rng(seed)) for seed in seeds
    )
    with _translate_errors(path):
        first_content, repeated_content = (
            (x.markdown, x.answer, serialise_data({1: x.variables}))
            for x in (instances[0], repeated)
        )
        if first_content != repeated_content:
            raise InputError("one seed gave two questions. Draw every random number from rng")
        if len({(x.chapter, x.week, x.marks, bool(x.variables)) for x in instances}) > 1:
            raise InputError("chapter, week, marks and having variables must not depend on rng")
        exec("\n".join(repeated.imports), {})
    if repeated.figure:
        render_figure(repeated.figure, "png")

    warnings = []
    if len({x.answer for x in instances}) == 1:
        warnings.append(f"{path}: {TRIAL_COUNT} draws all had one answer, so students can copy it.")
    if any(abs(float(f"{x.answer:.3g}") - x.answer) > x.absolute_tolerance for x in instances):
        warnings.append(
            f"{path}: its tolerance rejects an answer that is rounded to three significant "
            "figures, which the instructions allow. Widen it, or state the precision in the prompt."
        )
    return warnings


def load_custom_generators(directory: Path) -> tuple[Generators, list[str]]:
    """Return the generator of each file in `directory`, and the messages for the lecturer."""
    generators = {}
    messages = []
    for path in sorted(directory.rglob("*")):
        relative_path = path.relative_to(directory)
        if path.is_dir() or any(part.startswith((".", "__")) for part in relative_path.parts):
            continue
        if any(part.startswith("_") for part in relative_path.parts):
            messages.append(f"Left out: {path}, whose name begins with an underscore.")
        elif path.suffix != ".py":
            messages.append(f"Left out: {path}, whose name does not end in .py.")
        else:
            generator = _load_generator(path)
            messages += _check_generator(path, generator)
            generators[f"{directory.name}/{relative_path.as_posix()}"] = generator
    return generators, messages
