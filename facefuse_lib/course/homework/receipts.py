"""The receipt: the output that `answer` leaves in a saved notebook, and that marking parses."""

import hashlib
import math
import re
from contextlib import suppress
from typing import Any

import numpy as np

RECEIPT_PATTERN = re.compile(r"Answer (\d{1,3}) (?:is recorded as (\S+)|is not a number)")
EXECUTED_CELLS_KEY = "facefuse_executed_cells"  # Output metadata: digests of the cells run so far.


def parse_number(value: Any) -> float | None:
    """Convert a scalar, or text such as "3/8", "37.5%" or "0,375", to a finite float or None."""
    with suppress(TypeError, ValueError, ArithmeticError):
        if isinstance(value, str):
            text = value.strip().replace("−", "-").replace(",", ".").replace("%", "/100")
            numerator, _, denominator = text.partition("/")
            value = float(numerator) / float(denominator or 1)
        if math.isfinite(number := float(np.asarray(value).item())):
            return number
    return None


def hash_source(source: str) -> str:
    """Return a short digest of a cell's code, ignoring comments and trailing white space."""
    lines = (line.partition("#")[0].rstrip() for line in source.splitlines())
    code = "\n".join(filter(None, lines))
    return hashlib.sha256(code.encode(errors="replace")).hexdigest()[:8]
