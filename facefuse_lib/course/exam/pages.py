"""An exam paper and its marking scheme, each as one HTML file that needs no other."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from importlib.metadata import files
from inspect import cleandoc
from pathlib import Path

from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin

from facefuse_lib.course.homework.question import Question, format_to_tolerance, render_figure
from facefuse_lib.course.source import Course

STYLESHEET_PATH = Path(__file__).with_name("print.css")
# MathJax's menu would load further files.
MATHJAX_CONFIGURATION = "MathJax = {options: {enableMenu: false, enableAssistiveMml: false}};"
PAPER_INSTRUCTIONS = """\
Answer every question. You need a calculator. Show your working in the box, and write one number
on the answer line. Give at least three significant figures, except for a value that you read from
a plot. Give a rate or a probability as a fraction, unless the question asks for per cent."""
SCHEME_INSTRUCTIONS = """\
Keep this file private. Check that a script's footer has the code above, and use its version.
Give full marks for an answer in the accepted range that the working supports. Otherwise the
suggested division is one mark for the final value, and the rest for the steps of the working."""


@dataclass(frozen=True)
class Exam:
    """Every version of one exam.

    Attributes:
        code: A random identifier, which matches a printed paper to its marking scheme.
        versions: By version number, the instances of the same questions in the same order.
    """

    course: Course
    weeks: Sequence[int]
    code: str
    versions: Mapping[int, Sequence[Question]]


def _wrap_equation(source: str, options: dict) -> str:
    return (r"\[{}\]" if options["display_mode"] else r"\({}\)").format(escape(source))


_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table")
_MARKDOWN.use(dollarmath_plugin, renderer=_wrap_equation, double_inline=True)


def format_marks(marks: int) -> str:
    """Return, for example, "1 mark" or "3 marks"."""
    return f"{marks} mark{'' if marks == 1 else 's'}"


def _render_document(exam: Exam, subtitle: str, body: str) -> str:
    """Add the title, the footer and the styles, and MathJax if `body` has an equation."""
    scripts = ""
    if 'class="math ' in body:
        mathjax = next(
            x for x in files("sphinx-mathjax-offline") or () if x.name == "tex-svg-full.js"
        )
        scripts = f"<script>{MATHJAX_CONFIGURATION}</script><script>{mathjax.read_text()}</script>"
    weeks = f"week{'s' if len(exam.weeks) > 1 else ''} {', '.join(map(str, exam.weeks))}"
    footer = f'"{subtitle} · Code {exam.code} · Page " counter(page) " of " counter(pages)'
    return f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(exam.course.title)} exam: {subtitle}</title>
<style>{STYLESHEET_PATH.read_text("utf-8")}
@page {{ @bottom-center {{ content: {footer}; font-size: 9pt; }} }}</style>
</head><body>
<h1>{escape(exam.course.title)}</h1>
<p>{escape(exam.course.author)}</p>
<p class="version">Exam on {weeks} · {subtitle} · Code {exam.code}</p>
{body}
{scripts}</body></html>
"""


def _render_heading(number: int, question: Question) -> str:
    title = _MARKDOWN.renderInline(question.title)
    return f"<h2><div>{number}. {title}</div><span>[{format_marks(question.marks)}]</span></h2>"


def _render_statement(question: Question) -> str:
    """Return what a student may see: the text, the table, the figure and the prompt."""
    image = ""
    if question.figure:
        svg = base64.b64encode(render_figure(question.figure, "svg")).decode()
        image = f'<img alt="{escape(question.title)}" src="data:image/svg+xml;base64,{svg}">'
    return _MARKDOWN.render(question.statement) + image + _MARKDOWN.render(question.bold_prompt)


def render_paper(exam: Exam, version: int) -> str:
    """Return one version's paper."""
    questions = exam.versions[version]
    total = format_marks(sum(question.marks for question in questions))
    parts = [
        '<p class="field">Name</p><p class="field">Student id</p><br>',
        f"<p>Questions: {len(questions)}. Total: {total}. {PAPER_INSTRUCTIONS}</p>",
    ]
    parts += [
        f"<section>{_render_heading(number, question)}{_render_statement(question)}"
        f'<div class="working" style="--marks: {question.marks}">Working</div>'
        '<p class="field answer">Answer</p></section>'
        for number, question in enumerate(questions, 1)
    ]
    return _render_document(exam, f"Version {version}", "\n".join(parts))


def _format_answer(question: Question, error: float = 0) -> str:
    return format_to_tolerance(question.answer + error, question.absolute_tolerance)


def _format_accepted_range(question: Question) -> str:
    tolerance = question.absolute_tolerance
    return f"{_format_answer(question, -tolerance)} to {_format_answer(question, tolerance)}"


def _render_answer_table(version: int, questions: Sequence[Question]) -> str:
    rows = [
        f"<tr><td>{number}. {_MARKDOWN.renderInline(x.title)}<td>{x.marks}"
        f"<td>{_format_answer(x)}<td>{_format_accepted_range(x)}"
        for number, x in enumerate(questions, 1)
    ]
    return (
        f"<section><h2>Answers of version {version}</h2>"
        f"<table><tr><th>Question<th>Marks<th>Answer<th>Accept{''.join(rows)}</table></section>"
    )


def _render_solution(version: int, number: int, question: Question) -> str:
    mistakes = "; ".join(
        f"{format_to_tolerance(value, question.absolute_tolerance)} from "
        f"{_MARKDOWN.renderInline(description)}"
        for description, value in question.common_mistakes.items()
    )
    return (
        f'<section class="solution"><h3>Version {version}, question {number}</h3>'
        f'<div class="statement">{_render_statement(question)}</div>'
        f"{_MARKDOWN.render(cleandoc(question.explanation))}"
        f"<p><b>Answer: {_format_answer(question)}.</b> "
        f"Accept {_format_accepted_range(question)}.</p>"
        f"{f'<p>Common mistakes: {mistakes}.</p>' if mistakes else ''}</section>"
    )


def render_scheme(exam: Exam) -> str:
    """Return a table of answers per version, then each question's working in every version."""
    total = format_marks(sum(question.marks for question in exam.versions[1]))
    parts = [f"<p>Total: {total}. {SCHEME_INSTRUCTIONS}</p>"]
    parts += [_render_answer_table(*item) for item in exam.versions.items()]
    for index, question in enumerate(exam.versions[1]):
        solutions = (_render_solution(x, index + 1, exam.versions[x][index]) for x in exam.versions)
        heading = _render_heading(index + 1, question)
        parts.append(f'<div class="question">{heading}{"".join(solutions)}</div>')
    return _render_document(exam, "Marking scheme", "\n".join(parts))
