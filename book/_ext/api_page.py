"""A Sphinx extension that links each name in the library's index to its docstring."""

import ast
import inspect
import re
import textwrap
from importlib import import_module
from pathlib import Path

from sphinx.application import Sphinx

from facefuse_lib.estimator import Estimator

INDEX_PAGE = "book/reference/api"
DOCSTRINGS_PAGE = "book/reference/docstrings"
ROW_PATTERN = re.compile(r"(?m)^\| `(?P<module>facefuse_lib[\w.]*)` \| (?P<names>.+) \|$")


def expand_pages(app: Sphinx, page: str, source: list[str]) -> None:
    """Turn the index's names into links, and append their docstrings to the other page."""

    def link_names(row: re.Match) -> str:
        links = re.sub(r"`(\w+)`", rf"{{py:obj}}`~{row['module']}.\1`", row["names"])
        return f"| `{row['module']}` | {links} |"

    if page == INDEX_PAGE:
        source[0] = ROW_PATTERN.sub(link_names, source[0])
    elif page == DOCSTRINGS_PAGE:
        index = Path(app.srcdir, f"{INDEX_PAGE}.md").read_text("utf-8")
        for section in index.partition("## Index of names")[2].split("\n### ")[1:]:
            source[0] += f"\n## {section.splitlines()[0]}\n"
            for module, names in ROW_PATTERN.findall(section):
                for name in re.findall(r"\w+", names):
                    source[0] += f"\n```{{eval-rst}}\n{_make_directive(module, name)}\n```\n"


def _make_directive(module: str, name: str) -> str:
    """Return the directive that documents `name`."""
    value = getattr(import_module(module), name)
    if not callable(value):
        definition = textwrap.indent(_find_definition(module, name), " " * 6)
        header = f".. py:data:: {name}\n   :module: {module}"
        return f"{header}\n\n   .. code-block:: python\n\n{definition}"
    if not inspect.isclass(value):
        return f".. autofunction:: {module}.{name}"
    # A matcher, normaliser or rule has the methods of its base class, which lists them.
    has_base = issubclass(value, Estimator) and Estimator not in value.__bases__
    return f".. autoclass:: {module}.{name}" + ("" if has_base else "\n   :members:")


def _find_definition(module: str, name: str) -> str:
    """Return the source of a constant's assignment and docstring, following imports."""
    source = inspect.getsource(import_module(module))
    statements = ast.parse(source).body
    for statement, following in zip(statements, [*statements[1:], None], strict=True):
        if isinstance(statement, ast.ImportFrom) and any(a.name == name for a in statement.names):
            return _find_definition(str(statement.module), name)
        is_assignment = isinstance(statement, ast.Assign | ast.AnnAssign)
        if is_assignment and re.match(rf"[^=]*\b{name}\b", ast.unparse(statement)):
            last = following if isinstance(following, ast.Expr) else statement
            return "\n".join(source.splitlines()[statement.lineno - 1 : last.end_lineno])
    raise LookupError(f"{module} does not define {name}.")


def hide_local_paths(
    app: Sphinx, kind: str, name: str, item: object, options: object, signature: str, returns: str
) -> tuple[str, str]:
    """Show `...` for a default value that is a path on the building machine."""
    return signature and re.sub(r"= ?\w+Path\('.*?'\)", "=...", signature), returns


def escape_first_colon(
    app: Sphinx, kind: str, name: str, item: object, options: object, lines: list[str]
) -> None:
    """Prepend an empty type, since Napoleon reads the text before a value's first colon as one."""
    if kind in ("attribute", "data", "property") and lines and ": " in lines[0]:
        lines[0] = f": {lines[0]}"


def join_attribute_names(
    app: Sphinx, kind: str, name: str, item: object, options: object, lines: list[str]
) -> None:
    """Remove the space from `:ivar yaw, pitch:`, which Sphinx reads as a type and a name."""
    lines[:] = [
        re.sub(r"^:ivar [^:]+", lambda names: names[0].replace(", ", ","), line) for line in lines
    ]


def skip_generated_members(
    app: Sphinx, kind: str, name: str, item: object, skip: bool, options: object
) -> bool | None:
    """Skip the generated members of named tuples and of scikit-learn's estimators."""
    is_field = str(item.__doc__).startswith("Alias for field number")
    return True if is_field or re.fullmatch(r"set_\w+_request", name) else None


def setup(app: Sphinx) -> dict[str, bool]:
    """Register the extension. Napoleon reads the docstrings at priority 500."""
    app.connect("source-read", expand_pages)
    app.connect("autodoc-process-signature", hide_local_paths)
    app.connect("autodoc-process-docstring", escape_first_colon, priority=400)
    app.connect("autodoc-process-docstring", join_attribute_names, priority=600)
    app.connect("autodoc-skip-member", skip_generated_members)
    return {"parallel_read_safe": True}
