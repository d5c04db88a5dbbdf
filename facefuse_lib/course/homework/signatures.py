"""Keyed signatures, which bind a sheet to its student regardless of its file name."""

import hmac
import json
import re

from facefuse_lib.course.homework.question import Question

SIGNATURE_PATTERN = re.compile(r"sheet-[0-9a-f]{20}")


def compute_hmac(secret: bytes, *fields: object) -> bytes:
    """Return the HMAC-SHA256 of `fields`, serialised as JSON."""
    return hmac.digest(secret, json.dumps(fields).encode(), "sha256")


def sign_sheet(secret: bytes, student_id: str, questions: list[Question]) -> str:
    """Return a sheet's signature. It changes with the text or the answer of any question."""
    content = [(question.markdown, f"{question.answer:.2g}") for question in questions]
    return f"sheet-{compute_hmac(secret, student_id, content).hex():.20}"


def format_student_line(student_id: str) -> str:
    """Return the heading's id line. Its code span prevents rendering as Markdown or HTML."""
    fence = "`" * (1 + max(map(len, re.findall("`*", student_id))))
    return f"Student: {fence} {student_id} {fence}"
