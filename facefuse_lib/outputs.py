"""The command's output files: validating their paths before a study, and writing them after it."""

import json
import os
import re
from argparse import Namespace
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from facefuse_lib.errors import InputError

if TYPE_CHECKING:
    from facefuse_lib.studies.results import Result

OUTPUTS = {
    "json": "write the results as JSON",
    "html": "write a self-contained report",
    "csv": "write the table as CSV",
    "latex": "write the table as LaTeX",
}
SIGNATURES = {  # By option: a pattern for the first characters of a file that it wrote.
    "json": r'\{\s+"version": 1,\s+"title": ',
    "html": r'<!DOCTYPE html>\n<html lang="en">.*\n.*\n.*color-scheme.*\n<style>body \{ font',
    "csv": r"\ufeffmethod,(EER,.*d'|(E\d+,)*rank-1,low,high)",
    "latex": r"\\begin\{tabular\}\{lr+\}\n\\toprule\nmethod & (EER &.*d'|.*rank-1 & low & high)",
    "save_model": r'\{"format": "facefuse boosted model"',
}
PLOT_FILES = ("det.pdf", "roc.pdf", "cmc.pdf", "distributions.pdf")
PDF_CREATOR = "facefuse scores --plots"
MAX_PLOT_BYTES = 10_000_000
# A mesh or a depth image may reference such files in any directory.
SIDECAR_FILES = re.compile(r"(?i).*\.(mtl|bin|png|jpe?g|bmp|ppm|tga|tiff?|webp)|intrinsics?\.json")


def _format_option(option: str) -> str:
    """Return the command-line spelling of an attribute of the parsed options."""
    return f"--{option.replace('_', '-')}"


def _is_earlier_output(path: Path, option: str) -> bool:
    """Test whether a file can be overwritten without loss: it is empty, or `option` wrote it."""
    if not path.stat().st_size:
        return True
    if option == "plots":
        with path.open("rb") as file:
            content = file.read(MAX_PLOT_BYTES)
        # An editor that annotates a PDF keeps its creator, and appends a second end-of-file marker.
        return f"/Creator ({PDF_CREATOR})".encode() in content and content.count(b"%%EOF") == 1
    with path.open(encoding="utf-8", errors="replace") as text:
        return bool(re.match(SIGNATURES[option], text.read(4096)))


def require_writable(path: Path, directory: Path) -> None:
    """Raise `InputError` if `path` is read-only, or if no file can be created in `directory`."""
    try:
        TemporaryDirectory(prefix=".facefuse-", dir=directory).cleanup()
    except OSError as error:
        raise InputError(
            f"{path} cannot be written: {error.strerror}. Choose an existing, writable directory."
        ) from error
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"{path} is read-only. Choose another path.")


def _find_existing_ancestor(path: Path) -> Path:
    """Return `path`, which must be absolute, or the nearest of its parents that exists."""
    return next(ancestor for ancestor in (path, *path.parents) if ancestor.exists())


def _list_output_files(options: Namespace) -> list[tuple[str, Path]]:
    """Return each output file whose path is known before the study, with its option."""
    files = [(option, path) for option in SIGNATURES if (path := getattr(options, option, None))]
    if plot_directory := getattr(options, "plots", None):
        files += [("plots", plot_directory / name) for name in PLOT_FILES]
    return files


def check_outputs(options: Namespace, inputs: Sequence[Path], scans: Sequence[Path] = ()) -> None:
    """Raise `InputError` if an output is not writable, or would overwrite or add to the inputs.

    Args:
        options: The parsed command line.
        inputs: The files, or the dataset directory, that the command line names.
        scans: The dataset's files, once they are known. Files beside them may also be read.
    """
    dataset_directories = {path.resolve() for path in inputs if path.is_dir()}
    input_directories = dataset_directories | {path.parent.resolve() for path in scans}
    input_files = [path for path in (*inputs, *scans) if path.is_file()]
    reserved_paths = {  # The output directories, and then each output file that has been checked.
        str(ancestor).casefold()
        for option in ("matrices", "plots")
        if (directory := getattr(options, option, None))
        for ancestor in (directory.resolve(), *directory.resolve().parents)
    }
    for option, path in _list_output_files(options):
        argument = f"{_format_option(option)}: {path}"
        if path.is_dir():
            raise InputError(f"{argument} is a directory. Give the path of a file.")
        if path.exists() and not path.is_file():  # A pipe or a device has no content to overwrite.
            continue
        target = path.resolve()
        if str(target).casefold() in reserved_paths:
            raise InputError(f"{argument} is used for two outputs. Give each a different path.")
        reserved_paths.add(str(target).casefold())

        is_user_file = path.exists() and not _is_earlier_output(path, option)
        parent = path.parent.resolve()  # Differs from `target.parent` if `path` is a symlink.
        is_among_inputs = bool(input_directories & {*target.parents, parent, *parent.parents})
        is_input = path.exists() and any(map(path.samefile, input_files))
        may_be_input = is_among_inputs or (scans and SIDECAR_FILES.fullmatch(target.name))
        if is_input or (is_user_file and may_be_input):
            raise InputError(f"{argument} is an input, or is among them. Choose another path.")
        has_data_suffix = target.suffix.lower() not in (".html", ".tex", ".json")
        is_in_subject_directory = bool(dataset_directories & set(target.parent.parents))
        is_metadata = target.name in ("manifest.csv", "intrinsics.json", "intrinsic.json")
        if (has_data_suffix and is_in_subject_directory) or (is_among_inputs and is_metadata):
            raise InputError(
                f"{argument} would be read as part of the dataset. Write it elsewhere."
            )
        if is_user_file and not options.force:
            raise InputError(
                f"{argument} exists, and is not an earlier output of this option. "
                "Choose another path, or overwrite it with --force."
            )
        creates_directory = option == "plots" and not path.is_symlink()
        require_writable(
            path, _find_existing_ancestor(parent) if creates_directory else target.parent
        )
    if options.matrices:
        _check_matrix_directory(options.matrices, dataset_directories, input_files, options.force)


def _check_matrix_directory(
    path: Path, dataset_directories: set[Path], input_files: Sequence[Path], force: bool
) -> None:
    """Validate `--matrices`, whose file names are not known before the study."""
    directory = path.resolve()
    if dataset_directories & {directory, *directory.parents}:
        raise InputError(f"--matrices: {path} would be read as a subject. Put it outside --data.")
    if any(directory in (file.resolve().parent, file.parent.resolve()) for file in input_files):
        raise InputError(f"--matrices: {path} holds an input. Give a new directory.")
    require_writable(path, _find_existing_ancestor(directory))
    if directory.exists() and any(directory.iterdir()) and not force:
        raise InputError(f"--matrices: {path} is not empty. Give a new directory, or --force.")


def present_result(study: "Result", options: Namespace) -> None:
    """Print a study's table and remarks, and write the output files that `options` requests."""
    from facefuse_lib.data.export import as_printed, write_latex, write_table, write_text
    from facefuse_lib.studies.results import TABLE_CAPTION, format_p_values

    table = study.table()
    text = as_printed(format_p_values(table)).to_string(index_names=False)
    with suppress(BrokenPipeError):  # The files must be written even if stdout is closed.
        print(study.title, text, TABLE_CAPTION, sep="\n\n")
        print(*study.remarks(), sep="\n", flush=True)
    if options.json:
        write_text(json.dumps(study.summary(), indent=2) + "\n", options.json)
    if options.csv:
        write_table(table, options.csv)
    if options.latex:
        write_latex(format_p_values(table), options.latex)
    if options.html:
        from facefuse_lib.viz.report import write_report

        write_report(study, options.html)
    if plot_directory := getattr(options, "plots", None):
        _write_plots(study, plot_directory)
    if options.matrices:
        _write_matrices(study, options.matrices, [path for _, path in _list_output_files(options)])


def _write_plots(study: "Result", directory: Path) -> None:
    """Write the `PLOT_FILES` that apply. `distributions.pdf` has one page per method."""
    from matplotlib.axes import Axes
    from matplotlib.backends.backend_pdf import PdfPages
    from matplotlib.pyplot import close, rc_context

    from facefuse_lib.data.files import write_atomically
    from facefuse_lib.viz.plots import plot_cmc, plot_det, plot_roc, plot_score_distributions

    curves = study.curves()
    pairs_by_method = study.comparisons()
    all_methods = list({**curves, **pairs_by_method})
    pages: dict[str, Iterable[Axes]] = {}
    if pairs_by_method:
        pages["det.pdf"] = [plot_det(pairs_by_method, all_methods=all_methods)]
        pages["roc.pdf"] = [plot_roc(pairs_by_method, all_methods=all_methods)]
        pages["distributions.pdf"] = (
            plot_score_distributions(pairs, title=name) for name, pairs in pairs_by_method.items()
        )
    if curves:
        pages["cmc.pdf"] = [plot_cmc(curves, all_methods=all_methods)]

    directory.resolve().mkdir(parents=True, exist_ok=True)
    metadata = {"Creator": PDF_CREATOR, "CreationDate": None}  # Equal input gives equal bytes.
    for name in PLOT_FILES:
        path = directory / name
        if name in pages:
            with (
                write_atomically(path) as temporary_path,
                rc_context({"pdf.fonttype": 42}),  # TrueType. Fonts are embedded on closing.
                PdfPages(temporary_path, metadata=metadata) as pdf,
            ):
                for ax in pages[name]:
                    figure = ax.figure.figure
                    pdf.savefig(figure)
                    close(figure)
        elif path.is_file() and _is_earlier_output(path, "plots"):
            path.unlink()  # It shows an earlier run's scores.


def _write_matrices(study: "Result", directory: Path, other_outputs: Sequence[Path]) -> None:
    """Write each method's score matrix, under a name that is unique on any file system."""
    from facefuse_lib.data.export import write_scores

    if not (matrices := study.matrices()):
        raise InputError(
            f"--matrices: {directory} was not written, as no method has a full matrix."
        )
    directory.mkdir(parents=True, exist_ok=True)
    used_stems = {path.stem.casefold() for path in other_outputs if path.parent.samefile(directory)}
    for name, (scores, truth) in matrices.items():
        stem = re.sub(r"[^\w+.-]", "_", name)[-60:]
        while stem.casefold() in used_stems:
            stem += "_"
        used_stems.add(stem.casefold())
        write_scores(scores, truth, directory / f"{stem}.csv")
