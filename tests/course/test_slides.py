"""Decks in Markdown: parsing, references to the chapters, and the released decks' structure."""

import re

import nbformat
import pandas as pd
import plotly.graph_objects as go
import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_notebook, new_output

from facefuse_lib.course.contents import SLIDES_PATH
from facefuse_lib.course.slides import fields
from facefuse_lib.course.slides.decks import DeckWriter
from facefuse_lib.course.slides.markdown import NOTES_PATTERN, parse_deck
from facefuse_lib.course.source import SOURCES
from facefuse_lib.errors import InputError
from facefuse_lib.viz import Control, figure
from facefuse_lib.viz.captions import LABEL_KEY
from facefuse_lib.viz.explorer import _render_all_states
from facefuse_lib.viz.panels import parse_static_html

DECKS = sorted((SOURCES / SLIDES_PATH).glob("*.md"))
DECK = """# A deck

---
<!-- chapter: 08 -->
## The rate is {{8: rate:.1f}}%

```{figure} one-bar
OPTIONS
```

Notes: Say *this*.

---
## A listing

```yaml
---
```
"""
VALUES = {"8": {"rate:.1f": {"text": "95.8"}}}


def draw_panels(height, rule):
    plot = figure(go.Bar(y=[height], textfont_size=10))
    return [f"{rule} is {height}", plot, pd.DataFrame({"EER": [4.25]})]


@pytest.fixture
def write_deck(tmp_path):
    """Write a deck beside an executed chapter, and return the slides of its page."""
    controls = {"height": Control([1, 2, 3]), "rule": Control(["SUM", "HC"])}
    html = _render_all_states(draw_panels, controls, "One bar.")
    outputs = [
        new_output("display_data", {"text/html": html}),
        new_output("display_data", {"text/html": "A bar."}, metadata={LABEL_KEY: "one-bar"}),
    ]
    cell = new_code_cell('caption(\n    "8.1",\n    "one-bar", "A bar.")', outputs=outputs)
    nbformat.write(new_notebook(cells=[cell]), tmp_path / "08_normalisation.ipynb")
    (tmp_path / SLIDES_PATH).mkdir(parents=True)
    (tmp_path / "book/_toc.yml").write_text("root: 08_normalisation")

    def write(text=DECK, options="", values=VALUES, encoding="utf-8"):
        (tmp_path / SLIDES_PATH / "a.md").write_text(text.replace("OPTIONS", options), encoding)
        DeckWriter(tmp_path).write(tmp_path / "out", "R&D <b>", values)
        page = (tmp_path / "out/a.html").read_text("utf-8")
        return BeautifulSoup(page, "html.parser").select("section")

    return write


def get_figure(slide):
    return parse_static_html(str(slide.find("facefuse-static")))


def test_deck_has_values_notes_credit_and_figure_number(write_deck):
    title, slide, listing = write_deck()
    assert "R&D <b>" in title.footer.text
    assert slide.h2.text == "The rate is 95.8%"
    assert slide.aside.em.text == "this"
    assert slide.footer.a["href"] == "../08_normalisation.html#figure-one-bar"
    assert slide.footer.a.text == "Figure 8.1"
    assert listing.pre.text == "---\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (DECK.replace("\n", "\r\n"), "utf-8-sig"),
        (DECK, "utf-16"),
        (DECK.replace("\n\n---\n", "\n---  \n\n").replace("Notes:", "NOTES:") + "\n---\n", "utf-8"),
    ],
)
def test_deck_is_independent_of_how_it_was_saved(write_deck, text, encoding):
    assert write_deck(text, encoding=encoding) == write_deck()


def test_figure_starts_in_selected_state(write_deck):
    states, controls, _ = get_figure(write_deck(options="height: 3\nrule: HC")[1])
    assert len(states) == 6
    assert [control["start"] for control in controls] == [2, 1]


def test_figure_with_hidden_controls_keeps_selected_state_and_panels(write_deck):
    slide = write_deck(options="height: 2\nrule: HC\ncontrols: hidden\npanels: 2, 1")[1]
    [[plot, text]], controls, _ = get_figure(slide)
    assert not controls
    assert text["caption"] == "HC is 2"
    assert (
        plot["data"][0]["textfont"]["size"] == plot["layout"]["template"]["layout"]["font"]["size"]
    )
    assert plot["data"][0]["textfont"]["size"] == 18


def test_chapter_that_did_not_run_gives_placeholders(write_deck):
    slide = write_deck(values={})[1]
    assert slide.h2.text == "The rate is …%"
    assert "Figure 8.1" in slide.select_one(".placeholder").text


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"text": DECK.replace("one-bar", "on-bar"), "values": {}}, "'on-bar'"),
        ({"text": DECK.replace("chapter: 08", "chapter: 80")}, "chapter 80"),
        ({"text": DECK.replace("{{8:", "{{9:")}, "chapter 9"),
        ({"options": "heigth: 2"}, "'heigth'"),
        ({"options": "height: 7"}, "1, 2, 3"),
        ({"options": "panels: 4"}, "'4'"),
        ({"options": "side: left"}, "'left'"),
        ({"values": {"8": {"rate:.1f": {"error": "NameError: rate"}}}}, "NameError: rate"),
    ],
)
def test_invalid_reference_names_deck_slide_and_cause(write_deck, arguments, named):
    with pytest.raises(InputError, match=r"a\.md, slide \"The rate is.*" + re.escape(named)):
        write_deck(**arguments)


def test_publish_fields_formats_values_and_reports_errors(monkeypatch):
    published = []
    monkeypatch.setattr(fields, "publish_display_data", published.append)
    fields.publish_fields(['rates["SUM"]:.1%', "rates['HC']"], {"rates": {"SUM": 0.958}})
    assert list(published[0][fields.MIME_TYPE].values()) == [
        {"text": "95.8%"},
        {"error": "KeyError: 'HC'"},
    ]


def test_released_decks_have_valid_references_and_cover_every_chapter():
    writer = DeckWriter(SOURCES)
    assert len(writer.decks) == 8
    weeks = [deck for deck in writer.decks if deck.path.stem.startswith("week")]
    assert {slide.chapter for deck in weeks for slide in deck.slides} >= set(writer.chapters)


@pytest.mark.parametrize("path", DECKS, ids=lambda path: path.stem)
def test_released_deck_has_notes_and_answers_each_vote(path):
    sources = [slide.source for slide in parse_deck(path).slides]
    assert 22 <= len(sources) <= 36
    assert all(NOTES_PATTERN.search(source) for source in sources)
    votes = [index for index, source in enumerate(sources) if source.startswith("## Vote")]
    assert len(votes) >= 2
    for index in votes:
        option_count = len(re.findall(r"(?m)^\d\. ", sources[index]))
        assert option_count >= 2
        assert re.match(rf"## Answer [{'ABCDEF'[:option_count]}]\b", sources[index + 1])
