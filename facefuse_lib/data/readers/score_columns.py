"""Assigning a role to each column of a list: from a declaration, its heading or its content."""

import re

import numpy as np
import pandas as pd

from facefuse_lib.data.readers.score_labels import (
    BOOLEAN_LABELS,
    CLASS_LABELS,
    GENUINE,
    LABELS,
    classify_rows,
    is_attack_column,
    is_label_column,
    list_labels,
)
from facefuse_lib.data.readers.score_reading import MIN_COVERAGE
from facefuse_lib.data.readers.score_tables import ListTable
from facefuse_lib.data.readers.tables import normalise_heading
from facefuse_lib.errors import InputError

Roles = dict[int, str]
"""One of `ROLES` by column index. Skipped columns are absent."""

SCORE_ROLES = ("score", "distance")
SAMPLE_ROLES = ("gallery-sample", "probe-sample")
NAME_ROLES = ("gallery", "gallery-sample", "probe", "probe-sample")
ATTACK_ROLES = ("attack", "bona-fide")
ROLES = (*SCORE_ROLES, "label", *NAME_ROLES, *ATTACK_ROLES, "skip")
COLUMNS_REMEDY = (
    "Name its columns in order with --columns, as in --columns probe,gallery,score or --columns "
    f"label,skip,score. A column is one of: {', '.join(ROLES)}."
)

# Patterns for normalised headings.
GALLERY = "(bio_ref|gallery|ref|reference|enroll?(ment|ed)?|claimed|model|target)"
PROBE = "(probe|query|test|real|true)"
SUBJECT = "(subject|person|identity|speaker)"
SAMPLE = "(key|template|sample|file|path|image|img|name|label)(_id)?"
GROUND_TRUTH = (
    "(ground_?)?truth|gt|y_true|actual|expected|(ground_?truth|gt|true|actual|expected|correct)"
    "_?(label|class|match|result|outcome|output|decision)s?"
)
TRIAL_TYPE = "((trial|target|pair|comparison)_?)?(type|key|kind|category)"
SYSTEM_OUTPUT = (
    "(.*_)?(pred|decision|decided|verdict|result|outcome|output|accept|reject|hyp|estimat|guess"
    "|classifi|infer|assigned|detect|recogni|verifi|response|sys|y_?hat|model|matcher|algo)"
)
COVARIATE = (
    ".*(quality|thresh)|(.*_)?(det|detect(ion|or)|time|age|fold|trial|index|unnamed|yaw|pitch|roll"
    "|duration|snr)(_|$)"
)
SUBJECT_ID = f"({SUBJECT}|subj|user|participant|client)(_?id)?"
BONA_FIDE_FLAG = "(probe_)?((is_?)?(a?live|liveness|bona_?fide)|is_?real)(_?(flag|label))?"
ATTACK_TERM = (
    "(.*_)?(is)?(attack|spoof|fake|morph|replay|a?live|bona_?fide|presentation|pai|pad)"
    "(s|ed|ing|ness)?(_.*)?|real"
)
HEADING_PATTERNS = [  # By precedence. Only the score roles may have several columns.
    ("label", GROUND_TRUTH),
    ("label", r"(true_|is_?)?(labels?|targets?|same|genuine|mated?)(_person|_flag)?|y"),
    ("label", r"(true_|is_?)?(match|class)(_person)?"),
    ("attack", "(probe_|is_?)?(attack|spoof|pai)(_?(type|id|flag|species))?"),
    ("gallery", f"{GALLERY}_{SUBJECT}(_id)?"),
    ("probe", f"{PROBE}_{SUBJECT}(_id)?"),
    ("gallery", f"{GALLERY}(_id)?|(id|{SUBJECT})_?[1a]"),
    ("probe", f"{PROBE}(_id)?|(id|{SUBJECT})_?[2b]"),
    ("gallery-sample", "bio_ref_(template|reference)_id"),
    ("gallery-sample", f"{GALLERY}(_{SAMPLE}|_id)?|template(_id)?|{SAMPLE}_?[1a]|left"),
    ("probe-sample", "probe_key"),
    ("probe-sample", f"{PROBE}(_{SAMPLE}|_id)?|key|{SAMPLE}_?[2b]|right"),
    ("distance", rf"(?!{COVARIATE})(.*_)?dist(ance)?s?(_.*|\d+)?"),
    ("score", rf"(?!{COVARIATE})(.*scores?|(.*_)?(similarity|sim|llr|cosine))(_.*|\d+)?"),
]


def select_columns(roles: Roles, *selected_roles: str) -> list[int]:
    """Return the indices of the columns that have one of `selected_roles`, in order."""
    return [column for column in sorted(roles) if roles[column] in selected_roles]


def has_subject_ids(roles: Roles) -> bool:
    """Return whether both subjects of a trial are named, which determines its label."""
    return {"probe", "gallery"} <= set(roles.values())


def compare_names(first: pd.Series, second: pd.Series) -> np.ndarray:
    """Return the element-wise equality of two categorical columns."""
    recoding = second.cat.categories.get_indexer(first.cat.categories)
    return recoding[first.cat.codes] == second.cat.codes.to_numpy()


def parse_roles(table: ListTable, declaration: str, option: str = "--columns") -> Roles:
    """Parse a comma-separated list of roles. Return none if its length does not fit the table."""
    roles = [role.strip().lower() for role in declaration.split(",")]
    if len(roles) != len(table.columns):
        return {}
    repeated = [role for role in ("label", *NAME_ROLES) if roles.count(role) > 1]
    if invalid := [*sorted(set(roles) - set(ROLES)), *repeated]:
        raise InputError(
            f"{option} {declaration} has the unknown or repeated role {invalid[0]!r}. A column "
            f"is one of: {', '.join(ROLES)}."
        )
    return {k: role for k, role in zip(table.columns, roles, strict=True) if role != "skip"}


def match_headings(table: ListTable) -> Roles:
    """Return the roles that the table's headings state."""
    roles: Roles = {}
    headings = {column: table.get_heading(column) for column in table.headings}
    for role, pattern in HEADING_PATTERNS:
        if role not in SCORE_ROLES and role in roles.values():
            continue
        matches = [k for k in headings if k not in roles and re.fullmatch(pattern, headings[k])]
        if role == "label":  # A "target" or "class" column with many values holds subject ids.
            cells = {k: {row[k] for row in table.first_rows if row[k:]} - {""} for k in matches}
            matches = [k for k in matches if 0 < len(cells[k]) < 5]
        elif role == "attack":
            matches = [k for k in matches if k not in table.float_columns]
        names = [headings[k] for k in matches]
        if len(set(names)) < len(names) or (role == "label" and len(names) > 1):
            raise InputError(f"each of the headings {names} could be the {role}. {COLUMNS_REMEDY}")
        roles |= dict.fromkeys(matches if role in SCORE_ROLES else matches[:1], role)
    return roles


def infer_roles(table: ListTable) -> tuple[Roles, pd.DataFrame] | None:
    """Return a labelled list's roles and parsed rows, or None if the roles are ambiguous."""
    roles = match_headings(table)
    rows = None
    if "label" in roles.values() or has_subject_ids(roles):
        roles = _add_score_roles(table, _add_subject_role(table, roles))
    else:
        rows = table.read_rows(table.float_columns)
        roles = _infer_roles_from_content(table, rows, roles)
    if not (score_columns := select_columns(roles, *SCORE_ROLES)):
        return None
    if rows is None or score_columns != table.float_columns:
        rows = table.read_rows(score_columns)
    if "label" not in roles.values():  # The two names may be samples, labelled by a trial type.
        type_columns = [k for k in table.headings if re.fullmatch(TRIAL_TYPE, table.get_heading(k))]
        label_columns = [k for k in type_columns if k in find_label_columns(table, rows)]
        roles |= dict.fromkeys(label_columns[:1], "label")
    roles |= find_attack_roles(table, rows, roles)
    name_columns = [
        k
        for k in list_unassigned_columns(table, roles)
        if k not in table.numeric_columns and not is_label_column(rows[k], LABELS)
    ]
    # A `subject` column does not identify a trial, so the samples' names are still needed.
    other_roles = {k: roles[k] for k in roles if not re.fullmatch(SUBJECT_ID, table.get_heading(k))}
    return roles | add_sample_roles(other_roles, name_columns), rows


def list_unassigned_columns(table: ListTable, roles: Roles) -> list[int]:
    """Return the columns without a role, except a row index."""
    return [k for k in table.columns if k not in roles and table.headings.get(k) != ""]


def add_sample_roles(roles: Roles, name_columns: list[int]) -> Roles:
    """Take one or two `name_columns` for sample names, if no column has a name role."""
    if len(name_columns) not in (1, 2) or select_columns(roles, *NAME_ROLES):
        return roles
    return roles | dict(zip(name_columns, SAMPLE_ROLES[-len(name_columns) :], strict=True))


def find_attack_roles(table: ListTable, rows: pd.DataFrame, roles: Roles) -> Roles:
    """Find further columns that mark presentation attacks. Reject one that is ambiguous."""
    attack_roles = {}
    ambiguous_headings = []
    for column in rows.columns:
        if roles.get(column) not in (None, "probe-sample") or rows[column].dtype != "category":
            continue
        heading = "" if column in table.float_columns else table.get_heading(column)
        labels = set(list_labels(rows[column]))
        if is_attack_column(rows[column]):
            attack_roles[column] = "attack"
        elif re.fullmatch(BONA_FIDE_FLAG, heading) and labels & set(BOOLEAN_LABELS):
            attack_roles[column] = "bona-fide"
        elif re.fullmatch(ATTACK_TERM, heading) and len(labels) > 1:
            ambiguous_headings.append(table.headings[column])
    if ambiguous_headings and not select_columns(roles | attack_roles, *ATTACK_ROLES):
        raise InputError(
            f"its column {ambiguous_headings[0]!r} may mark presentation attacks. "
            "Give it the role attack (0 or empty for no attack), bona-fide (0 for an attack) or "
            f"skip. {COLUMNS_REMEDY}"
        )
    return attack_roles


def find_label_columns(table: ListTable, rows: pd.DataFrame) -> list[int]:
    """Find the columns whose content may be ground truth, unless a heading marks an output."""
    vocabulary = CLASS_LABELS if any(table.headings.values()) else LABELS
    columns = [
        k
        for k in table.columns
        if rows[k].dtype == "category"
        and not re.match(SYSTEM_OUTPUT, table.get_heading(k))
        and is_label_column(rows[k], vocabulary)
    ]
    # Beside target/nontarget labels, bonafide/spoof labels only mark the attacks.
    verification_columns = [k for k in columns if "nontarget" in list_labels(rows[k])]
    if verification_columns:
        return [k for k in columns if k in verification_columns or not is_attack_column(rows[k])]
    return columns


def _reject_output_labels(table: ListTable, rows: pd.DataFrame) -> None:
    """Reject a table without ground truth, if it has labels that are a system's decisions."""
    for column in table.columns:
        is_output = re.match(SYSTEM_OUTPUT, table.get_heading(column))
        if is_output and rows[column].dtype == "category" and is_label_column(rows[column], LABELS):
            raise InputError(
                f"its column {table.headings[column]!r} holds a system's decisions, and no column "
                "is headed as the ground truth. Head that one `label`, or give the true labels "
                f"with --key FILE. {COLUMNS_REMEDY}"
            )


def _add_subject_role(table: ListTable, roles: Roles) -> Roles:
    """Take a labelled list's only column with a heading such as `subject` for the probes' ids."""
    columns = [k for k in table.headings if re.fullmatch(SUBJECT_ID, table.get_heading(k))]
    if len(columns) != 1 or "label" not in roles.values():
        return roles
    id_columns = select_columns(roles, "probe", "gallery")
    rows = [row for row in table.first_rows if len(row) > table.columns[-1]]
    if not any(row[k] == row[columns[0]] for row in rows for k in id_columns):
        # Those columns share no id with the subject column, so they name samples.
        sample_roles = {k: f"{roles[k]}-sample" for k in id_columns}
        roles = roles | {k: role for k, role in sample_roles.items() if role not in roles.values()}
    return roles if "probe" in roles.values() else roles | {columns[0]: "probe"}


def _add_score_roles(table: ListTable, roles: Roles) -> Roles:
    """Take the unassigned numeric columns for scores if none is headed so; none if ambiguous."""
    if select_columns(roles, *SCORE_ROLES):
        return roles
    candidates = [
        k
        for k in list_unassigned_columns(table, roles)
        if k in table.numeric_columns
        and not re.match(COVARIATE, table.get_heading(k))
        and (k in table.float_columns or not re.fullmatch(ATTACK_TERM, table.get_heading(k)))
        and (k in table.float_columns or not _is_decision_column(table, k))
    ]
    if len(candidates) > 1 and not set(candidates) <= set(table.float_columns):
        return {}  # Integers may be scores, ids or row numbers.
    return roles | dict.fromkeys(candidates, "score")


def _is_decision_column(table: ListTable, column: int) -> bool:
    values = {row[column] for row in table.first_rows if row[column:]}
    return len(values) <= 2 and bool(re.match(SYSTEM_OUTPUT, table.get_heading(column)))


def _infer_roles_from_content(table: ListTable, rows: pd.DataFrame, headed_roles: Roles) -> Roles:
    """Return the roles of a trial list or of bob's layout, if exactly one of them fits."""
    label_columns = find_label_columns(table, rows)
    may_be_bob = len(table.columns) in (4, 5) and set(headed_roles.values()) <= {"score"}
    if may_be_bob and (roles := _match_bob_layout(table, rows, label_columns)) is not None:
        return roles
    if not label_columns:
        _reject_output_labels(table, rows)
    if len(label_columns) != 1:
        return {}
    roles = _add_subject_role(table, headed_roles | {label_columns[0]: "label"})
    return _add_score_roles(table, roles)


def _match_bob_layout(
    table: ListTable, rows: pd.DataFrame, label_columns: list[int]
) -> Roles | None:
    """Return the roles of bob's four or five columns: None if they do not fit, {} if ambiguous."""
    gallery, template, subject, probe, score = (table.columns[k] for k in (0, -4, -3, -2, -1))
    is_score = score in table.numeric_columns and score not in label_columns
    if not is_score or set(table.float_columns) - {score}:
        return None
    is_genuine = compare_names(rows[gallery], rows[subject])
    if not is_genuine.any():
        return None
    if any((classify_rows(rows[k][is_genuine], LABELS) == GENUINE).all() for k in label_columns):
        return None  # The equal names are self-comparisons in a labelled list.
    if label_columns or probe in table.numeric_columns:
        # That column may not hold probe names, unless each probe meets the whole gallery.
        probe_count = len(pd.unique(combine_codes(rows[subject], rows[probe])))
        if len(rows) < MIN_COVERAGE * probe_count * len(rows[gallery].cat.categories):
            return {}
    roles = {template: "gallery-sample", gallery: "gallery", subject: "probe"}
    return roles | {probe: "probe-sample", score: "score"}


def combine_codes(first: pd.Series, second: pd.Series) -> np.ndarray:
    """Return one integer per row, equal for rows that agree in two categorical columns."""
    codes = first.cat.codes.to_numpy(np.int64) * len(second.cat.categories)
    return codes + second.cat.codes.to_numpy()


def describe_roles(table: ListTable, roles: Roles) -> str:
    """Describe each column's role in the terms of `--columns`, with any heading that differs."""
    descriptions = []
    for column in table.columns:
        role = roles.get(column, "skip")
        is_redundant = table.get_heading(column) in ("", normalise_heading(role))
        descriptions.append(role if is_redundant else f"{role} ({table.headings[column]})")
    return f"the columns {', '.join(descriptions)}, from line {table.start}"
