"""The `facefuse` command. Subcommands import lazily, so that `--help` starts quickly."""

import argparse
import atexit
import gc
import io
import os
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from importlib.metadata import version
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

from facefuse_lib.errors import InputError, SetupError
from facefuse_lib.outputs import OUTPUTS, check_outputs, present_result

if TYPE_CHECKING:
    from facefuse_lib.data.dataset import Dataset

FILE_OPTIONS = {  # The metavar and help of each option that may apply to a single score file.
    "failure-code": ("CODE", "a score that means 'failed'; nan if there is none"),
    "columns": ("ROLES", "what a list's columns hold, as in probe,gallery,skip,score"),
    "layout": ("KIND", "matrix, bare, no-row-ids, no-header or list; for --pyeer, histogram"),
    "key": ("KEY", "a file that labels a list's trials, by name or by row order"),
    "key-columns": ("ROLES", "what the key's columns hold, as in skip,probe-sample,label"),
    "ids": ("IDS", "a file with one subject id per row of a matrix of all pairs"),
    "self-comparisons": ("WHAT", "drop or keep what looks like a sample against itself"),
}


def _parse_count(text: str) -> int:
    """Parse an integer argument that is 0 or more."""
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a non-negative integer")
    return int(text)


def _build_parser() -> argparse.ArgumentParser:
    """Build the parser of every subcommand."""
    parser = argparse.ArgumentParser(
        "facefuse", description="3D face recognition and biometric fusion."
    )
    parser.add_argument("--version", action="version", version=f"facefuse {version('facefuse')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    outputs = argparse.ArgumentParser(add_help=False)
    for name, description in OUTPUTS.items():
        outputs.add_argument(f"--{name}", type=Path, metavar="FILE", help=description)
    outputs.add_argument(
        "--matrices", type=Path, metavar="DIR", help="write each method's scores as matrix CSV"
    )
    outputs.add_argument("--force", action="store_true", help="replace files that are not inputs")

    jobs = argparse.ArgumentParser(add_help=False)
    jobs.add_argument("--jobs", type=_parse_count, metavar="N", help="use at most N cores")

    data = argparse.ArgumentParser(add_help=False, parents=[jobs])
    add = data.add_argument
    add("--data", metavar="SOURCE", help="a manifest, directory or rap3df (default: simulated)")
    add(
        "--seed",
        type=_parse_count,
        default=0,
        metavar="N",
        help="of the simulator",
    )
    add("--units", metavar="LENGTH", help="of your scans, as in m or 0.25mm (default: detected)")
    add("--axes", help="your right, up and forward, as in --axes=x,-y,-z (default: detected)")
    add("--intrinsics", type=float, nargs=4, metavar=("FX", "FY", "CX", "CY"), help="of depth PNGs")

    study = commands.add_parser("study", help="run an experiment and print its table")
    study.set_defaults(run=_run_study)
    studies = study.add_subparsers(dest="study", required=True, metavar="STUDY")
    studies.add_parser("decision", parents=[data, outputs], help="four shape matchers, ten rules")
    boosted = studies.add_parser("boosted", parents=[data, outputs], help="boosted 2D+3D LBP")
    add = boosted.add_argument
    add("--learner", choices=["chi2", "bins"], default="chi2", help="weak learner (default: chi2)")
    integer: dict = {"type": _parse_count, "metavar": "N"}
    add("--rounds", default=300, help="train this many (default: 300)", **integer)
    add("--stride", default=1, help="try every Nth window (default: 1)", **integer)
    add("--radius", help="of the LBP (default: to suit the sensor)", **integer)
    add("--save-model", type=Path, metavar="FILE", help="save the BOOST-FUSED model")
    studies.add_parser("best", parents=[data, outputs], help="our own matcher, beside the papers'")

    scores = commands.add_parser("scores", parents=[outputs], help="evaluate and fuse score files")
    scores.set_defaults(run=_run_scores)
    add = scores.add_argument
    add("files", nargs="*", type=Path, metavar="FILE", help="a matrix, a list, or a list's key")
    add("--distance", action="store_true", help="in every file, smaller means more similar")
    repeatable: dict = {"action": "append", "default": []}
    add("--distance-file", type=Path, metavar="FILE", help="the same for one file", **repeatable)
    for name, (metavar, description) in FILE_OPTIONS.items():
        add(f"--{name}", metavar=f"[FILE=]{metavar}", help=description, **repeatable)
    file_pair: dict = {"type": Path, "nargs": 2, **repeatable}
    add("--pyeer", metavar=("GENUINE", "IMPOSTOR"), help="pyeer verification", **file_pair)
    add("--pyeer-id", metavar=("SCORES", "TRUTH"), help="pyeer identification", **file_pair)
    add("--plots", type=Path, metavar="DIR", help="write DET, ROC, CMC and distributions as PDF")

    source = argparse.ArgumentParser(add_help=False)
    source.add_argument(
        "--source",
        type=Path,
        metavar="DIR",
        help="a course that init wrote (default: the one you are in, or else the released one)",
    )

    init = commands.add_parser("init", help="write the sources of a course that you can edit")
    init.set_defaults(run=_run_init)
    init.add_argument("directory", type=Path, metavar="DIR")

    book = commands.add_parser(
        "book", parents=[jobs, source], help="run every chapter and build the HTML"
    )
    book.set_defaults(run=_run_book)
    add = book.add_argument
    add("--out", type=Path, default="facefuse-book", metavar="DIR", help="default: facefuse-book")
    add("--only", nargs="+", default=[], metavar="N", help="run just these chapters")
    add("--site-url", default="", metavar="URL", help="where it will be served, for installing")

    course = commands.add_parser("course", parents=[source], help="write the notebooks for a class")
    course.set_defaults(run=_run_course)
    course.add_argument("directory", type=Path, metavar="DIR")
    course.add_argument("--solutions", action="store_true", help="keep the solutions")

    homework = commands.add_parser("homework", help="make and mark a sheet for each student")
    homework_commands = homework.add_subparsers(required=True, metavar="COMMAND")
    make = homework_commands.add_parser(
        "make", parents=[source], help="write the sheets and their key"
    )
    make.set_defaults(run=_run_homework_make)
    add = make.add_argument
    add("--week", type=_parse_count, required=True, metavar="N", help="1 to 6, or one of your own")
    add(
        "--roster",
        type=Path,
        required=True,
        metavar="FILE",
        help="a class list, or an export of Canvas or Moodle",
    )
    add("--id-column", metavar="NAME", help="default: id, or else ID number, or else Identifier")
    add("--out", type=Path, required=True, metavar="DIR", help="the sheets go in DIR/students")
    add("--secret", type=Path, metavar="FILE", help="default: made, and kept in DIR/key")
    mark = homework_commands.add_parser("mark", help="mark the saved answers, and write feedback")
    mark.set_defaults(run=_run_homework_mark)
    add = mark.add_argument
    add("directory", type=Path, metavar="DIR", help="the --out of make")
    add(
        "submissions",
        type=Path,
        metavar="SUBMISSIONS",
        help="a directory of notebooks or zips, or one zip",
    )
    add(
        "--csv",
        type=Path,
        metavar="FILE",
        help="write or update the marks (default: DIR/marks.csv)",
    )
    add(
        "--gradebook",
        type=Path,
        metavar="FILE",
        help="write a copy of the roster with the marks to FILE; if FILE is itself an export of "
        "the platform, copy it to a new file beside it",
    )
    add("--id-column", metavar="NAME", help="of the gradebook (default: as given to make)")
    add("--force", action="store_true", help="replace a --csv file that is not an input")

    exam = commands.add_parser(
        "exam", parents=[source], help="write an exam and its marking scheme"
    )
    exam.set_defaults(run=_run_exam)
    add = exam.add_argument
    add("--weeks", nargs="+", required=True, help="set these weeks' by-hand questions", **integer)
    add("--versions", default=2, help="papers with different numbers (default: 2)", **integer)
    add("--out", type=Path, required=True, metavar="DIR", help="must not hold an earlier exam")
    add(
        "--omit",
        nargs="+",
        default=[],
        help="leave out these questions of the full paper",
        **integer,
    )

    cache = commands.add_parser("cache", help="print the cache's location and size")
    cache.set_defaults(run=_run_cache)
    cache.add_argument("--clear", action="store_true", help="empty it")

    fetch = commands.add_parser("fetch", help="download real scans or real scores")
    fetch.set_defaults(run=_run_fetch)
    fetch.add_argument("dataset", choices=["rap3df", "bssr1"])
    return parser


def _load_dataset(options: argparse.Namespace) -> "Dataset":
    """Load the dataset that `--data` names, with the study's protocol."""
    if options.data in (None, "rap3df") and (options.units or options.axes or options.intrinsics):
        raise InputError(
            "--units, --axes and --intrinsics describe your own scans. Add --data DIR."
        )
    if options.data is None:
        from facefuse_lib.data.simulation.datasets import boosted_set, decision_set, hard_set

        if options.study == "boosted":
            return boosted_set(options.seed)
        return decision_set(options.seed) if options.study == "decision" else hard_set(options.seed)
    if options.data == "rap3df":
        from facefuse_lib.data.rap3df import load_rap3df

        protocols: dict = {"decision": "rotating", "boosted": "halves", "best": "frontal"}
        return load_rap3df(protocols[options.study])

    from facefuse_lib.data.readers.range_files import Intrinsics
    from facefuse_lib.studies.own_data import open_dataset

    camera = Intrinsics(*options.intrinsics) if options.intrinsics else None
    return open_dataset(options.data, axes=options.axes, units=options.units, camera=camera)


def _run_study(options: argparse.Namespace) -> None:
    """Run `facefuse study`."""
    from facefuse_lib.data.rap3df import rap3df_folder

    source = rap3df_folder() if options.data == "rap3df" else options.data
    inputs = [Path(source)] if source else []
    check_outputs(options, inputs)  # Fails early; repeated once the dataset's files are known.
    dataset = _load_dataset(options)
    fields = (field for loader in dataset.sources.values() for field in vars(loader).values())
    check_outputs(options, inputs, [field for field in fields if isinstance(field, Path)])
    if options.study == "decision":
        from facefuse_lib.studies.decision import decision_study

        present_result(decision_study(dataset), options)
    elif options.study == "best":
        from facefuse_lib.studies.best import best_study

        present_result(best_study(dataset), options)
    else:
        from facefuse_lib.matchers.boosted_training import Boosting
        from facefuse_lib.matchers.model_file import save_model
        from facefuse_lib.studies.boosted import boosted_study

        settings = {
            name: getattr(options, name) for name in ("learner", "rounds", "stride", "radius")
        }
        study = boosted_study(dataset, Boosting(seed=options.seed, **settings))
        present_result(study, options)
        if options.save_model:
            if reason := study.skipped.get("BOOST-FUSED"):
                raise InputError(f"{options.save_model} was not written: BOOST-FUSED {reason}.")
            save_model(study.models["BOOST-FUSED"], options.save_model)


def _run_scores(options: argparse.Namespace) -> None:
    """Run `facefuse scores`."""
    from facefuse_lib.data.readers import score_files
    from facefuse_lib.data.readers.score_keys import is_key
    from facefuse_lib.studies.score_study import score_study

    key_paths = [path for path in options.files if len(options.files) > 1 and is_key(path)]
    options.key = [*options.key, *map(str, key_paths)]
    inputs: list[tuple[Callable, list[Path]]] = [
        *((score_files.read_score_columns, [p]) for p in options.files if p not in key_paths),
        *((score_files.read_pyeer, paths) for paths in options.pyeer),
        *((score_files.read_pyeer_identification, paths) for paths in options.pyeer_id),
    ]
    listed_paths = {path.resolve() for _, paths in inputs for path in paths}
    distance_paths = {path.resolve(): path for path in options.distance_file}
    for resolved_path, path in distance_paths.items():
        if resolved_path not in listed_paths:
            inputs.append((score_files.read_score_columns, [path]))
    if not inputs:
        raise InputError("Give at least one score file. `facefuse scores --help` shows how.")
    declarations = _parse_file_options(options, [paths for _, paths in inputs])
    label_paths = [Path(d[name]) for d in declarations for name in ("key", "ids") if name in d]
    check_outputs(options, [*label_paths, *(path for _, paths in inputs for path in paths)])

    files = {}
    names = _derive_file_labels([paths[0].resolve() for _, paths in inputs])
    for name, (read, paths), declared in zip(names, inputs, declarations, strict=True):
        is_distance = options.distance or any(path.resolve() in distance_paths for path in paths)
        result = read(*paths, "distance" if is_distance else "similarity", **declared)
        columns = result if isinstance(result, dict) else {"": result}
        for heading, file in columns.items():
            files[f"{name}:{heading}" if len(columns) > 1 else name] = file
    present_result(score_study(files), options)


def _parse_file_options(
    options: argparse.Namespace, inputs: Sequence[Sequence[Path]]
) -> list[dict]:
    """Return each input's `FILE_OPTIONS`, from values like `-1` (all) or `face.csv=-1` (one)."""
    declarations: list[dict] = [{} for _ in inputs]
    for option in FILE_OPTIONS:
        field = option.replace("-", "_")
        assignments = [
            ("", "", argument) if Path(argument).is_file() else argument.rpartition("=")
            for argument in getattr(options, field)
        ]
        if len({file for file, _, _ in assignments}) < len(assignments):
            raise InputError(f"--{option} is given twice for one file. Write FILE= before each.")
        for file, _, value in sorted(assignments):  # A value for all files comes first.
            try:
                value = float(value) if field == "failure_code" else value
            except ValueError:
                raise InputError(f"--{option} needs a number, such as -1, not {value!r}.") from None
            applies = [not file or Path(file).resolve() in map(Path.resolve, p) for p in inputs]
            if not any(applies):
                raise InputError(f"--{option} names {file}, which is not among the score files.")
            for declared in compress(declarations, applies):
                declared[field] = value
    return declarations


def _derive_file_labels(paths: Sequence[Path]) -> list[str]:
    """Return each file's stem or, where names would collide, its shortest unique path suffix."""
    if duplicates := [path for path, count in Counter(paths).items() if count > 1]:
        raise InputError(f"{duplicates[0]} is given twice. Give each file once.")
    reserved_names: list[str] = []
    if len(paths) > 1:  # The fusion rules then have rows in the table too.
        from facefuse_lib.studies.rules import SCORE_RULES

        reserved_names += SCORE_RULES

    def list_candidates(path: Path) -> list[str]:
        suffixes = ["/".join(path.parts[-depth:]) for depth in range(1, len(path.parts) + 1)]
        return [path.stem, f"{path.parent.name}/{path.stem}", *suffixes]

    counts = Counter(reserved_names)
    for path in paths:
        counts.update(set(list_candidates(path)))
    names = [next(name for name in list_candidates(path) if counts[name] == 1) for path in paths]
    return [os.fsencode(name).decode(errors="backslashreplace") for name in names]


def _run_cache(options: argparse.Namespace) -> None:
    """Run `facefuse cache`."""
    from facefuse_lib.data.cache import (
        MAX_CACHE_BYTES,
        get_cache_directory,
        list_cache_files,
        trim_cache,
    )

    if options.clear:
        trim_cache(0)
    size = sum(status.st_size for status in list_cache_files().values())
    print(
        f"{get_cache_directory()} holds {size / 1e6:,.0f} MB, "
        f"of at most {MAX_CACHE_BYTES / 1e6:,.0f}."
    )


def _run_init(options: argparse.Namespace) -> None:
    """Run `facefuse init`."""
    from facefuse_lib.course.source import initialise_course

    written = initialise_course(options.directory)
    written_count = sum(written.values())
    if kept_count := len(written) - written_count:
        print(f"Files that were there already, and are unchanged: {kept_count}.")
    print(
        f"Files written to {options.directory}: {written_count}. Set the title and the author in "
        "book/_config.yml, and the chapters in book/_toc.yml. Inside that directory, `facefuse "
        "book`, `course`, `homework make` and `exam` use your course."
    )


def _run_book(options: argparse.Namespace) -> None:
    """Run `facefuse book`."""
    from facefuse_lib.course.publishing import build_book

    front_page = build_book(options.out, options.only, options.site_url, options.source)
    print(f"Open {front_page.resolve()}")


def _run_course(options: argparse.Namespace) -> None:
    """Run `facefuse course`."""
    from facefuse_lib.course.publishing import write_course

    written = write_course(options.directory, options.solutions, options.source)
    for path in (path for path, is_new in written.items() if not is_new):
        print(f"Kept {path}, which was there already. Delete it to get a fresh copy.")
    print(
        f"Wrote {sum(written.values())} notebooks. Open them with: jupyter lab {options.directory}"
    )


def _run_homework_make(options: argparse.Namespace) -> None:
    """Run `facefuse homework make`."""
    from facefuse_lib.course.homework.making import make_homework
    from facefuse_lib.course.source import load_course

    course = load_course(options.source)
    messages = make_homework(
        course, options.week, options.roster, options.out, options.secret, options.id_column
    )
    print(*messages, sep="\n")


def _run_homework_mark(options: argparse.Namespace) -> None:
    """Run `facefuse homework mark`."""
    from facefuse_lib.course.homework.marking import mark_homework

    if options.id_column and not options.gradebook:
        raise InputError("--id-column names a column of the gradebook. Add --gradebook FILE.")
    messages = mark_homework(
        options.directory,
        options.submissions,
        options.csv or options.directory / "marks.csv",
        options.force,
        options.gradebook,
        options.id_column,
    )
    print(*messages, sep="\n")


def _run_exam(options: argparse.Namespace) -> None:
    """Run `facefuse exam`."""
    from facefuse_lib.course.exam.making import make_exam
    from facefuse_lib.course.source import load_course

    course = load_course(options.source)
    print(*make_exam(course, options.weeks, options.versions, options.out, options.omit), sep="\n")


def _run_fetch(options: argparse.Namespace) -> None:
    """Run `facefuse fetch`."""
    from facefuse_lib.data import bssr1, rap3df

    if options.dataset == "bssr1":
        print(bssr1.TERMS, flush=True)
        print(f"\nThe scores are in {bssr1.fetch_bssr1()}")
    else:
        print(rap3df.TERMS, flush=True)
        print(f"\nThe scans are in {rap3df.fetch_rap3df()}")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Bad input gives one message and the status 2."""
    options = _build_parser().parse_args(arguments)
    # Garbage collection during imports and at exit would take a sixth of a short command's time.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    if jobs := getattr(options, "jobs", None):
        os.environ["LOKY_MAX_CPU_COUNT"] = str(jobs)  # Read by joblib, in subprocesses too.
    if isinstance(sys.stdout, io.TextIOWrapper):  # The console's encoding may lack characters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # As after `| head`: the consumer has closed the pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, SetupError) as error:
        print(f"facefuse: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        print(f"facefuse: {error}. Check the path, its permissions and the disk.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
