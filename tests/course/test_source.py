"""A lecturer's course directory: creating it, finding it and staging it."""

import re

import nbformat
import pytest

from facefuse_lib.course.contents import TOC_PATH, list_chapters, list_documents, read_yaml
from facefuse_lib.course.slides.decks import DeckWriter
from facefuse_lib.course.source import SOURCES, initialise_course, load_course, stage_course
from facefuse_lib.errors import InputError


@pytest.fixture
def root(tmp_path):
    initialise_course(tmp_path / "course")
    return tmp_path / "course"


def remove_chapters(root, *numbers):
    pattern = rf"(?m)^.*notebooks/({'|'.join(numbers)})_.*\n"
    (root / TOC_PATH).write_text(re.sub(pattern, "", (root / TOC_PATH).read_text()))


def test_initialise_course_writes_sources_and_overwrites_nothing(root):
    assert list_documents(root) == list_documents(SOURCES)
    assert (root / "book/cover.png").exists()
    (root / "book/slides/week-1.md").write_text("Mine")
    (root / "book/slides/week-2.md").unlink()
    written = [path for path, is_new in initialise_course(root).items() if is_new]
    assert written == [root / "book/slides/week-2.md"]
    assert (root / "book/slides/week-1.md").read_text() == "Mine"


def test_load_course_finds_enclosing_course_and_says_so(root, monkeypatch, capsys):
    (root / "book/_config.yml").write_text("title: Biometría 101", "utf-8")
    monkeypatch.chdir(root / "notebooks")
    assert load_course().title == "Biometría 101"
    assert str(root) in capsys.readouterr().err
    monkeypatch.chdir(root.parent)
    assert load_course().root == SOURCES
    assert "facefuse init" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("config", "named"), [("title: a: b", "YAML"), ("author: [A, B]", "author="), ("Hi", "name:")]
)
def test_load_course_rejects_invalid_config(root, config, named):
    (root / "book/_config.yml").write_text(config)
    with pytest.raises(InputError, match=named):
        load_course(root)


def test_load_course_rejects_other_directory(tmp_path):
    with pytest.raises(InputError, match="--source"):
        load_course(tmp_path)


def test_load_course_reports_other_release(root, capsys):
    (root / "book/_config.yml").write_text("facefuse_version: 0.0.1")
    load_course(root)
    assert "0.0.1" in capsys.readouterr().err


@pytest.mark.parametrize("is_deleted", [False, True])
def test_stage_course_leaves_no_trace_of_removed_chapters(root, capsys, is_deleted):
    numbers = ["06", "13", "14", "15", "16"]  # Part of week 2, and all of week 5.
    removed = [path for path in list_chapters(root) if path.name[:2] in numbers]
    remove_chapters(root, *numbers)
    for path in removed * is_deleted:
        (root / path).unlink()
    with stage_course(load_course(root)) as staging:
        texts = [path.read_bytes() for path in staging.rglob("*") if path.is_file()]
        for name in [*(path.stem for path in removed), "slides/week-5"]:
            assert not [text for text in texts if name.encode() in text], name
        decks = {deck.path.stem: deck for deck in DeckWriter(staging).decks}
        assert "Boosting" not in [
            part["caption"] for part in read_yaml(staging / TOC_PATH)["parts"]
        ]
    assert "week-5" not in decks
    assert {slide.chapter for slide in decks["week-2"].slides} - {""} == {"4", "5", "7"}
    assert re.findall(r"week-[25]\.md", capsys.readouterr().err) == ["week-2.md", "week-5.md"]


def test_stage_course_keeps_mistyped_link_for_the_build_to_report(root):
    (root / "book/index.md").write_text("[a](../notebooks/8_typo.ipynb) [b](glossary.md)")
    with stage_course(load_course(root)) as staging:
        assert (staging / "book/index.md").read_text() == (root / "book/index.md").read_text()


def test_course_command_uses_edited_chapter_and_its_image(root, command, tmp_path):
    path = root / list_chapters(root)[0]
    notebook = nbformat.read(path, as_version=4)
    notebook.cells[0].source += "\n\n![A logo](images/logo.png)"
    nbformat.write(notebook, path)
    (root / "notebooks/images").mkdir()
    for name in ("logo.png", "exam.png"):
        (root / "notebooks/images" / name).write_bytes(b"PNG")
    assert command("course", tmp_path / "class", "--source", root)[0] == 0
    assert "A logo" in (tmp_path / "class" / path.name).read_text("utf-8")
    assert [path.name for path in (tmp_path / "class/images").iterdir()] == ["logo.png"]


def test_stage_course_ignores_unlisted_copies_and_invalid_notebooks(root, capsys):
    chapter = root / "notebooks/08_normalisation.ipynb"
    chapter.with_stem("Copy of 08").write_bytes(chapter.read_bytes())
    chapter.with_stem("Untitled").touch()
    with stage_course(load_course(root)) as staging:
        assert len(DeckWriter(staging).decks) == 8
    assert not capsys.readouterr().err


def test_chapters_with_same_number_are_both_kept(root):
    nbformat.write(nbformat.v4.new_notebook(), root / "notebooks/08_extra.ipynb")
    toc = (root / TOC_PATH).read_text()
    (root / TOC_PATH).write_text(re.sub(r"(.*notebooks/)08.*\n", r"\g<1>08_extra\n\g<0>", toc))
    chapters = DeckWriter(root).chapters
    assert set(chapters.values()) == set(list_chapters(root))
    assert chapters["8"].stem == "08_normalisation"


@pytest.mark.parametrize("is_renamed", [False, True])
def test_replaced_chapter_loses_its_slides_unless_only_renamed(root, is_renamed):
    chapter = root / "notebooks/08_normalisation.ipynb"
    replacement = chapter.rename(chapter.with_stem("08_mine"))
    if not is_renamed:
        nbformat.write(nbformat.v4.new_notebook(), replacement)
    (root / TOC_PATH).write_text((root / TOC_PATH).read_text().replace(chapter.stem, "08_mine"))
    with stage_course(load_course(root)) as staging:
        writer = DeckWriter(staging)
    assert writer.chapters["8" if is_renamed else "08_mine"].stem == "08_mine"
    chapters = {slide.chapter for deck in writer.decks for slide in deck.slides}
    assert ("8" in chapters) == is_renamed
