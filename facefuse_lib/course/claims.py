"""Statements in a chapter's text that are checked against its computed results."""

import os
from collections.abc import Iterable, Mapping

import numpy as np
from IPython.display import Markdown, display

METADATA_KEY = "facefuse_failed_claim"  # Identifies the output that reports a false claim.


def claim(holds: bool | np.bool_, sentence: str) -> None:
    """Assert a statement that the text relies on, and that is true at the default settings.

    If `holds` is false, a note quotes `sentence` and execution continues; the book's build finds
    the note and fails. If `FACEFUSE_CLAIMS` is "strict", the cell raises `AssertionError` instead.
    """
    if holds:
        return
    if os.environ.get("FACEFUSE_CLAIMS") == "strict":
        raise AssertionError(f"This claim is false: {sentence}")
    note = (
        f"> **With these settings, this no longer holds:** {sentence.rstrip('.')}. "
        "The text was written for the default settings; trust your own results."
    )
    display(Markdown(note), metadata={METADATA_KEY: sentence})


def find_failed_claims(cells: Iterable[Mapping]) -> list[str]:
    """Return the sentences of the claims that were false when `cells` were executed."""
    outputs = [output for cell in cells for output in cell.get("outputs", ())]
    metadata = [output.get("metadata", {}) for output in outputs]
    return [entry[METADATA_KEY] for entry in metadata if METADATA_KEY in entry]
