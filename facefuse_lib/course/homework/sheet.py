"""One student's sheet: the questions that the secret determines, rendered as a notebook."""

import base64
import re
from importlib.metadata import version

import nbformat
import numpy as np
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from facefuse_lib.course.homework.question import (
    Generators,
    Question,
    render_figure,
    sample_question,
)
from facefuse_lib.course.homework.serialisation import serialise_data
from facefuse_lib.course.homework.signatures import compute_hmac, format_student_line
from facefuse_lib.course.source import Course

INSTRUCTIONS = """\
This sheet is yours alone: your classmates have other numbers and other data. Each question is
worth one mark.

1. Each time that you open this file, first choose **Run > Run All Cells**. The folded cell below
   then loads your data and `answer`; without it you get a `NameError`. It needs FaceFuse {version}.
2. Under each question, replace the three dots with your answer. It may be a number, as in
   `answer(1, 0.125)`, or code, as in `answer(1, errors / trials)`. Add any cells that you need.
   The names of a question's data end in its number, so that no other question overwrites them.
3. Give at least **three significant figures**, and round only at the end. Give a rate, an
   accuracy or a probability as a fraction, from 0 to 1.
4. Run all the cells, see that each answer "is recorded", and **save**. An error does not stop the
   cells below it, so check every question. Submit this file, under this name. Only what is saved
   is marked. If you answer twice, the one lower down counts."""


def generate_questions(
    secret: bytes, week: int, student_id: str, generators: Generators
) -> list[Question]:
    """Return this student's instance of each question."""
    questions = []
    for label, generator in generators.items():
        rng = np.random.default_rng(list(compute_hmac(secret, week, student_id, label)))
        questions.append(sample_question(label, generator, rng))
    return questions


def _render_question(number: int, question: Question) -> list[nbformat.NotebookNode]:
    """Return the text cell and the answer cell, with `number` appended to each variable's name."""
    markdown = question.markdown
    attachments = {}
    if question.figure:
        image = base64.b64encode(render_figure(question.figure, "png")).decode()
        attachments = {"attachments": {"figure.png": {"image/png": image}}}
        link = f"![The figure of question {number}](attachment:figure.png)"
        markdown = f"{question.statement}\n\n{link}\n\n{question.bold_prompt}"
    for name in question.variables:
        markdown = markdown.replace(f"`{name}`", f"`{name}_{number}`")
    source = f"answer({number}, ...)"
    if question.variables:
        imports = "\n".join(question.imports)
        targets = ", ".join(f"{name}_{number}" for name in question.variables)
        if len(question.variables) == 1:
            targets = f"[{targets}]"
        source = f"{imports}\n\n{targets} = data[{number}]\n\n# Your work goes here.\n\n{source}"
    kind = "in code" if question.variables else "by hand"
    heading = f"## {number}. {question.title}\n\n*Chapter {question.chapter}, {kind}.*"
    return [
        new_markdown_cell(f"{heading}\n\n{markdown}", **attachments),
        new_code_cell(source.lstrip(), metadata={"tags": ["raises-exception"]}),
    ]


def _escape_markdown(text: str) -> str:
    """Return `text` on one line, with character references in place of Markdown's syntax."""
    return re.sub(r"[\\`*_<>&\[\]#~]", lambda x: f"&#{ord(x[0])};", " ".join(text.split()))


def render_sheet(
    course: Course, week: int, student_id: str, signature: str, questions: list[Question]
) -> str:
    """Return the notebook as JSON. It runs without error while it is unanswered."""
    data = {number: question.variables for number, question in enumerate(questions, 1)}
    introduction = [
        f"# {_escape_markdown(course.title)} homework, week {week}",
        _escape_markdown(course.author),
        format_student_line(student_id),
        f"Sheet: `{signature}`",
        INSTRUCTIONS.format(version=version("facefuse")),
    ]
    setup_source = (
        f"# The data of {signature}. Run this cell, and do not edit it.\n"
        "from facefuse_lib.course.homework import answer, unpack\n\n"
        f'data = unpack("{serialise_data(data)}", {len(questions)})'
    )
    cells = [
        new_markdown_cell("\n\n".join(filter(None, introduction))),
        new_code_cell(setup_source, metadata={"jupyter": {"source_hidden": True}}),
    ]
    for number, question in enumerate(questions, 1):
        cells += _render_question(number, question)
    for index, cell in enumerate(cells):
        cell.id = f"cell-{index}"
    kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = new_notebook(cells=cells, metadata={"kernelspec": kernelspec, "facefuse": signature})
    return nbformat.writes(notebook) + "\n"
