"""Static analysis of one notebook cell. A student's code is parsed, and never executed."""

import ast
import operator
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from facefuse_lib.course.homework.receipts import (
    EXECUTED_CELLS_KEY,
    RECEIPT_PATTERN,
    hash_source,
    parse_number,
)

IMPORT_PATTERN = re.compile(r"(from [\w.]+ )?import [\w.]+( as \w+)?(, *[\w.]+( as \w+)?)*")
# The lines that a code cell of an unanswered sheet consists of.
TEMPLATE_LINE_PATTERN = re.compile(
    rf"{IMPORT_PATTERN.pattern}|.* = data\[\d+\]|# Your work goes here\.|answer\(\d+, *\.\.\.\)|"
)
OPERATORS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}


@dataclass(frozen=True)
class AnswerCall:
    """A call of `answer`.

    Attributes:
        question: None unless the question number is an integer literal.
        arguments: The expressions after the question number.
        statement: The top-level statement that contains the call.
        is_unconditional: Whether the call is that whole statement.
    """

    question: int | None
    arguments: list[ast.expr]
    statement: ast.stmt
    is_unconditional: bool

    @property
    def is_placeholder(self) -> bool:
        """Whether the value is absent, None or the sheet's ellipsis."""
        return all(isinstance(x, ast.Constant) and x.value in (None, ...) for x in self.arguments)


@dataclass(frozen=True)
class Cell:
    """A parsed cell.

    Attributes:
        section: The number of the nearest question heading above it, or 0.
        is_template: Whether it holds nothing that the student wrote.
        digest: The `hash_source` of its source.
        receipts: The values in its saved output, by question. None is a non-numeric answer.
        executed_digests: Those of the cells run before its last receipt, if that was recorded.
    """

    section: int
    is_code: bool
    is_template: bool
    digest: str
    statements: list[ast.stmt]
    calls: list[AnswerCall]
    execution_count: int | None
    has_error: bool
    receipts: dict[int, list[float | None]]
    executed_digests: list[str] | None


def _parse_statements(source: str) -> list[ast.stmt]:
    """Parse Python source, ignoring Jupyter's magics. Invalid source has no statements."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(re.sub(r"(?m)^[%!].*", "", source)).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def _extract_answer_statements(text: str) -> list[ast.stmt]:
    """Parse only the `answer(...)` calls in Markdown, or in code that has a syntax error."""
    statements = []
    for match in re.finditer(r"(?m)^[^#\n]*?\b(answer\( *(\d{1,3})[^`\n]*)", text):
        statements += _parse_statements(match[1]) or _parse_statements(
            f"answer({int(match[2])}, unreadable)"
        )
    return statements


def _find_answer_calls(statement: ast.stmt) -> Iterator[AnswerCall]:
    for node in ast.walk(statement):
        match node:
            case ast.Call(ast.Name("answer"), positional, keywords):
                ordered = sorted(keywords, key=lambda keyword: keyword.arg != "question")
                is_unconditional = isinstance(statement, ast.Expr) and statement.value is node
                match [*positional, *(keyword.value for keyword in ordered)]:
                    case [ast.Constant(int(question)), *arguments]:
                        yield AnswerCall(question, arguments, statement, is_unconditional)
                    case arguments:  # Includes `answer(0.5)`, which omits the question number.
                        yield AnswerCall(None, arguments, statement, is_unconditional)


def parse_cell(cell: Mapping[str, Any], section: int) -> Cell:
    """Parse the source and the saved outputs of a cell in nbformat 4."""
    source = "".join(cell["source"])
    is_code = cell["cell_type"] == "code"
    statements = _parse_statements(source) if is_code else []
    statements = statements or _extract_answer_statements(source)

    outputs = cell.get("outputs", ())
    stdout = "".join("".join(x.get("text", "")) for x in outputs if x.get("name") != "stderr")
    receipts = defaultdict(list)
    for question, text in RECEIPT_PATTERN.findall(stdout):
        receipts[int(question)].append(parse_number(text))
    executed_digests = None
    for output in outputs:
        executed_digests = output.get("metadata", {}).get(EXECUTED_CELLS_KEY, executed_digests)

    return Cell(
        section=section,
        is_code=is_code,
        is_template=all(TEMPLATE_LINE_PATTERN.fullmatch(x.strip()) for x in source.splitlines()),
        digest=hash_source(source),
        statements=statements,
        calls=[call for statement in statements for call in _find_answer_calls(statement)],
        execution_count=cell.get("execution_count"),
        has_error=any(output.get("output_type") == "error" for output in outputs),
        receipts=dict(receipts),
        executed_digests=executed_digests,
    )


def find_names(statements: list[ast.stmt], context: type[ast.expr_context]) -> set[str]:
    """Return the variables that are read (`context=ast.Load`) or assigned (`ast.Store`)."""
    nodes = (node for statement in statements for node in ast.walk(statement))
    return {x.id for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, context)}


def _fold_constants(node: ast.expr, constants: Mapping[str, float]) -> float:
    """Reduce arithmetic to a float. Floats bound the cost of an expression such as 9**9**9."""
    match node:
        case ast.Constant(int(value) | float(value)):
            return float(value)
        case ast.Name(name):
            return constants[name]
        case ast.UnaryOp(operation, operand):
            return OPERATORS[type(operation)](_fold_constants(operand, constants))
        case ast.BinOp(left, operation, right):
            operands = _fold_constants(left, constants), _fold_constants(right, constants)
            return OPERATORS[type(operation)](*operands)
    raise TypeError(f"{type(node).__name__} is not a constant expression.")


def evaluate_constant(node: ast.expr, constants: Mapping[str, float]) -> float | None:
    """Return the value of a literal, or of arithmetic on literals and `constants`; else None."""
    if isinstance(node, ast.Constant):
        return parse_number(node.value)
    with suppress(KeyError, TypeError, ArithmeticError, RecursionError):
        return parse_number(_fold_constants(node, constants))
    return None


def propagate_constants(statements: list[ast.stmt]) -> dict[str, float]:
    """Return the variables whose values after `statements` follow from literals alone."""
    constants: dict[str, float] = {}
    for statement in statements:
        match statement:
            case ast.Assign([ast.Name(name)], expression) if (
                value := evaluate_constant(expression, constants)
            ) is not None:
                constants[name] = value
            case _:
                for name in find_names([statement], ast.Store):
                    constants.pop(name, None)
    return constants
