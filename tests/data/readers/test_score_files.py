import numpy as np
import pytest

from facefuse_lib.data.export import write_scores
from facefuse_lib.data.readers.score_files import read_pyeer, read_pyeer_identification, read_scores
from facefuse_lib.errors import InputError
from facefuse_lib.scores import Scores

IDS = ["007", "7", "NA", "Zoë"]
VALUES = np.arange(16).reshape(4, 4) / 8 + 5 * np.eye(4)
CELLS = [(g, p, VALUES[row, column]) for row, p in enumerate(IDS) for column, g in enumerate(IDS)]
LAYOUTS = {
    "matrix": [["", *IDS]] + [[p, *row] for p, row in zip(IDS, VALUES, strict=True)],
    "matrix with a corner": [["id", *IDS]]
    + [[p, *row] for p, row in zip(IDS, VALUES, strict=True)],
    "bob 4": [[g, p, "x/1", score] for g, p, score in CELLS],
    "bob 4, numbered probes": [[g, p, "1", score] for g, p, score in CELLS],
    "bob 5": [[g, "t", p, "x/1", score] for g, p, score in CELLS],
    "bob csv": [["Score", "Probe_Subject_ID", "bio_ref_subject_id", "probe_key"]]
    + [[s, p, g, "k"] for g, p, s in CELLS],
}
ENCODERS = {
    "commas": lambda text: text.encode(),
    "excel": lambda text: (
        text.replace(",", ";").replace(".", ",").replace("\n", "\r\n").encode("utf-8-sig")
    ),
    "ansi tabs": lambda text: text.replace(",", "\t").encode("cp1252"),
    "spaces": lambda text: text.replace(",", "  ").encode(),
    "spaces, decimal commas": lambda text: text.replace(",", " ").replace(".", ",").encode(),
    "title and blanks": lambda text: (
        "Results of 3 May\n\n" + text.replace("\n", ",\n,,,\n")
    ).encode("utf-16"),
}


def format_layout(layout):
    return "".join(",".join(map(str, row)) + "\n" for row in LAYOUTS[layout])


def read_content(tmp_path, content, **options):
    (tmp_path / "file").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_scores(tmp_path / "file", **options)


@pytest.mark.parametrize("variant", ENCODERS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_read_scores_accepts_every_layout_and_encoding(tmp_path, layout, variant):
    file = read_content(tmp_path, ENCODERS[variant](format_layout(layout)))
    assert (
        [file.truth[probe] for probe in file.scores.probes] == list(file.scores.identities) == IDS
    )
    np.testing.assert_array_equal(file.scores.values, VALUES)


@pytest.mark.parametrize("header", [",1,2,3", "probe,1,2,3"])
def test_read_scores_distinguishes_small_matrix_from_bob_layout(tmp_path, header):
    file = read_content(tmp_path, f"{header}\n1,9,2,3\n2,1,8,3\n3,1,2,7\n")
    assert file.pairs.genuine.tolist() == [9, 8, 7]


def test_read_scores_ignores_matrix_totals(tmp_path):
    assert read_content(
        tmp_path, ",a,b,Sum\na,9,1,10\nb,2,8,10\nSum,11,9,20\n"
    ).pairs.impostor.tolist() == [1, 2]


def test_read_scores_counts_failures(tmp_path):
    file = read_content(tmp_path, ",a,b\na,nan,-1\nb,,4\nb,-inf,5\n", failure_code=-1)
    assert (file.pairs.failed, file.pairs.genuine.size, file.pairs.impostor.size) == (4, 3, 3)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (",a,b\na,1,2\nb,3,4\na,5\n", "line 4 .*2 of 3"),
        (",a,b\na,1,2\nb,3,4\na,5,6\nb,7,oops\n", "line 5 has 'oops'"),
        (";a;b\na;1,234;2\nb;3;4\n", "'1,234' on line 2"),
        (";a;b\na;1,5;2.5\nb;3;4\n", "'1,5' on line 2"),
        (",a,b\nx,1,2\ny,3,4\n", "'x'.*'a'"),
        (",a,b\na,1,2\n,3,4\nb,1,2\n", "line 3 "),
        (",a,b\na,1,inf\nb,3,4\n", "line 2 .*inf"),
        ("a a p 1\nb a p 2\na b q 3\nb b q\n", "line 4 .*3 of 4"),
        (",Ann,bo\nann,1,2\nbo,3,4\n", "'ann' and 'Ann'"),
        (",IDA,BO\nIda,1,2\nBo,3,4\n", "'Bo' and 'BO'"),
        ("0.1\n0.2\n", "--pyeer"),
        ("PK\x03\x04\0\0", "CSV UTF-8"),
        (",a,#REF!\na,1,2\nb,3,4\n", "'#REF!'"),
    ],
)
def test_read_scores_rejects_invalid_file(tmp_path, text, expected):
    with pytest.raises(InputError, match=f"file: .*{expected}"):
        read_content(tmp_path, text)


def test_read_scores_omits_matrix_for_repeated_probe_names(tmp_path):
    file = read_content(tmp_path, "a a p 9\na a p 8\nb a p 1\nb a p 2\n")
    assert file.scores is None
    assert file.pairs.genuine.tolist() == [9, 8]


@pytest.mark.parametrize(
    "text", ["0.5\n1.25\n", "Scores\r\n\r\na b 0,5\r\nc d 1,25\r\n", "a,b,0.5\n1,2,1.25"]
)
def test_read_pyeer_reads_last_field(tmp_path, text):
    (tmp_path / "a").write_text(text)
    assert read_pyeer(tmp_path / "a", tmp_path / "a").pairs.genuine.tolist() == [0.5, 1.25]


def test_read_pyeer_identification_keeps_best_mate(tmp_path):
    (tmp_path / "s").write_text("q t1 1\nq t2 5\nq u 3\n")
    (tmp_path / "t").write_text("q t1\nq t2\n")
    assert read_pyeer_identification(tmp_path / "s", tmp_path / "t").scores.values.tolist() == [
        [5, 3]
    ]


def test_read_pyeer_identification_merges_linked_subjects(tmp_path):
    (tmp_path / "s").write_text("p t1 5\np t2 4\np u 1\nq t1 6\nq t2 7\nq u 2\n")
    (tmp_path / "t").write_text("p t1\nq t2\nq t1\n")
    assert read_pyeer_identification(tmp_path / "s", tmp_path / "t").pairs.impostor.tolist() == [
        1,
        2,
    ]


def test_read_pyeer_rejects_row_numbers_as_decimals(tmp_path):
    (tmp_path / "a").write_text("1,90\n2,85\n3,95\n")
    with pytest.raises(InputError, match="'1,90'"):
        read_pyeer(tmp_path / "a", tmp_path / "a")


def test_write_scores_round_trips_and_escapes_formulas(tmp_path):
    subject_ids = ["-2", "007", "<b>x</b>", "=1+1", 'Ng, "Al"']
    scores = Scores.similarities(np.random.default_rng(0).random((5, 5)), "pqrst", subject_ids)
    write_scores(scores, dict(zip("pqrst", subject_ids, strict=True)), tmp_path / "out.csv")
    assert "\n'=1+1," in (tmp_path / "out.csv").read_text("utf-8-sig")
    file = read_scores(tmp_path / "out.csv")
    assert list(file.scores.identities) == subject_ids
    np.testing.assert_array_equal(file.scores.values, scores.values)


@pytest.mark.parametrize("layout", [*LAYOUTS, "pyeer", "pyeer-id"])
def test_readers_raise_only_input_error_on_fuzzed_file(tmp_path, layout, mutations):
    path = tmp_path / "file"
    truth = tmp_path / "truth"
    truth.write_text("7 7\nNA NA\n")
    readers = {
        "pyeer": lambda p: read_pyeer(p, p),
        "pyeer-id": lambda p: read_pyeer_identification(p, truth),
    }
    text = (
        format_layout(layout)
        if layout in LAYOUTS
        else "".join(f"{p} {g} {s}\n" for g, p, s in CELLS)
    )
    for content in mutations(text.encode()):
        path.write_bytes(content)
        try:
            assert readers.get(layout, read_scores)(path).pairs.genuine.size
        except InputError as error:
            assert str(path) in str(error)
