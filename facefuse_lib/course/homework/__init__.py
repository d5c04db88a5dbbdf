"""Per-student homework. Sheets import `answer` and `unpack`; a lecturer's question, the rest."""

from facefuse_lib.course.homework.question import RATE_TOLERANCE, Question
from facefuse_lib.course.homework.runtime import answer, unpack

__all__ = ["RATE_TOLERANCE", "Question", "answer", "unpack"]
