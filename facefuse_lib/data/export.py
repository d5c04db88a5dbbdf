"""Writing scans, scores and tables as files (chapter 18). Users' labels always stay text."""

from pathlib import Path

import numpy as np
import pandas as pd

from facefuse_lib.data.dataset import Dataset
from facefuse_lib.data.files import write_atomically
from facefuse_lib.data.open3d_import import import_open3d
from facefuse_lib.data.scan import Scan
from facefuse_lib.errors import InputError
from facefuse_lib.scores import Scores, Truth

SCAN_FORMATS = ("ply", "obj", "pcd", "xyz", "csv", "npy")


def as_cell(label: str) -> str:
    """Escape a label that a spreadsheet would evaluate as a formula. The readers unescape it."""
    return (
        f"'{label}" if isinstance(label, str) and label.startswith(("=", "+", "-", "@")) else label
    )


def as_printed(table: pd.DataFrame, missing: str = "-") -> pd.DataFrame:
    """Format a table with two decimals. Thresholds stay exact, so they reproduce their rates."""

    def format_column(column: pd.Series) -> pd.Series:
        is_exact = "threshold" in str(column.name) or column.dtype.kind != "f"
        template = "{}" if is_exact else "{:.2f}"
        return column.map(lambda value: missing if pd.isna(value) else template.format(value))

    return table.apply(format_column)


def write_text(text: str, path: Path | str) -> None:
    """Write UTF-8. Lone surrogates, as in undecodable file names, become question marks."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", errors="replace")


def write_table(table: pd.DataFrame, path: Path | str) -> None:
    """Write a table as CSV, in an encoding that Excel recognises."""
    with write_atomically(path) as temporary_path:
        escaped = table.rename(index=as_cell, columns=as_cell)
        escaped.to_csv(temporary_path, encoding="utf-8-sig", errors="replace")


def write_latex(table: pd.DataFrame, path: Path | str) -> None:
    """Write a table as a LaTeX `tabular` for the booktabs package."""
    rows = as_printed(table, "--").reset_index()
    column_format = "l" + "r" * table.shape[1]
    latex = rows.to_latex(index=False, escape=True, column_format=column_format)
    # pandas does not escape these characters.
    escapes = {
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
    write_text(latex.translate(str.maketrans(escapes)), path)


def write_scores(scores: Scores, truth: Truth, path: Path | str) -> None:
    """Write a matrix CSV: gallery ids as the header, and each probe's subject id as its row label.

    The file does not record polarity: read distances back as distances.
    """
    subjects = [truth[probe] for probe in scores.probes]
    write_table(pd.DataFrame(scores.values, subjects, list(scores.identities)), path)


def write_scan(scan: Scan, path: Path) -> None:
    """Write a scan's points, and their colours, in one of the `SCAN_FORMATS`."""
    kind = path.suffix.lower()[1:]
    rows = scan.points if scan.colours is None else np.hstack([scan.points, scan.colours])
    if kind not in SCAN_FORMATS:
        raise InputError(f"{path}: the suffix {kind!r} must be one of {', '.join(SCAN_FORMATS)}.")
    with write_atomically(path) as temporary_path:
        if kind in ("ply", "obj"):
            import trimesh

            trimesh.PointCloud(scan.points, scan.colours).export(temporary_path)
        elif kind == "pcd":
            open3d = import_open3d()
            cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(scan.points))
            if scan.colours is not None:
                cloud.colors = open3d.utility.Vector3dVector(scan.colours / 255)
            if not open3d.io.write_point_cloud(str(temporary_path), cloud):
                raise OSError("Open3D could not write it")
        elif kind == "npy":
            with temporary_path.open("wb") as file:  # np.save(path) would append .npy to .NPY.
                np.save(file, rows)
        else:
            np.savetxt(temporary_path, rows, "%.8g", " " if kind == "xyz" else ",")


def export_dataset(dataset: Dataset, folder: Path | str, kind: str = "ply") -> Path:
    """Write the scans into one subdirectory per subject, and return the path of a manifest.

    The manifest has roles if the dataset has exactly one fold. `folder` must be new or empty.
    """
    directory = Path(folder)
    if directory.exists() and any(directory.iterdir()):
        raise InputError(f"folder={str(folder)!r} is not empty. Choose a new directory.")
    roles = {}
    if len(dataset.folds) == 1:
        roles = {
            name: role.rstrip("s")
            for role, names in vars(dataset.folds[0]).items()
            for name in names
        }
    rows = [("path", "subject", "role")]
    for subject_index, (subject, names) in enumerate(dataset.by_subject().items()):
        # Other labels may not be valid file names.
        subdirectory = subject if subject.isalnum() else f"person-{subject_index}"
        (directory / subdirectory).mkdir(parents=True, exist_ok=True)
        for scan_number, name in enumerate(names, 1):
            write_scan(dataset.scan(name), directory / subdirectory / f"{scan_number}.{kind}")
            rows.append(
                (f"{subdirectory}/{scan_number}.{kind}", as_cell(subject), roles.get(name, ""))
            )
    with write_atomically(directory / "manifest.csv") as temporary_path:
        pd.DataFrame(rows).to_csv(temporary_path, header=False, index=False, encoding="utf-8-sig")
    return directory / "manifest.csv"
