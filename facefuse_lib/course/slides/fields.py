"""Evaluating the decks' computed values in a chapter's kernel, after its last cell."""

from collections.abc import Iterable, Mapping

from IPython.display import publish_display_data

MIME_TYPE = "application/json"


def make_fields_code(fields: Iterable[str]) -> str:
    """Return the code of a cell that evaluates `fields`. `read_fields` reads its output."""
    return f"import {__name__} as _fields\n_fields.publish_fields({sorted(fields)!r}, globals())"


def publish_fields(fields: Iterable[str], namespace: dict) -> None:
    """Format each f-string field, such as `rates["SUM"]:.1f`, and publish the text or the error."""
    results = {}
    for field in fields:
        try:
            results[field] = {"text": eval(f"f'''{{{field}}}'''", namespace)}
        except Exception as error:  # It is reported with the deck and slide that have the field.
            results[field] = {"error": f"{type(error).__name__}: {error}"}
    publish_display_data({MIME_TYPE: results})


def read_fields(cell: Mapping) -> dict[str, dict[str, str]]:
    """Return each field's "text" or "error", from the executed cell of `make_fields_code`."""
    return cell["outputs"][-1]["data"][MIME_TYPE]
