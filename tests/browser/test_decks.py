"""The slides, opened from disk on a projector of 1280 x 720."""

import io
import re
import unicodedata
from collections import Counter

import pytest
from playwright.sync_api import expect
from pypdf import PdfReader
from slide_checks import FIND_LAYOUT_ERRORS

from facefuse_lib.course.contents import SLIDES_PATH
from facefuse_lib.course.source import SOURCES

DECKS = sorted(path.stem for path in (SOURCES / SLIDES_PATH).glob("*.md"))
# Each slide's text, with its tables and ticks. Equations are outlines, and have no text in a PDF.
GET_TEXTS = """() => [...document.querySelectorAll('.slides section')].map(slide => {
  const walker = document.createTreeWalker(slide, NodeFilter.SHOW_TEXT), parts = [];
  for (let node; (node = walker.nextNode()); ) {
    const element = node.parentElement;
    if (element.checkVisibility() && !element.closest('.keys, select, mjx-container')) parts.push(node.data);
  }
  return parts.join(' ');
})"""


def open_deck(new_page, site, deck):
    page = new_page(1280, 720)
    page.goto((site / f"slides/{deck}.html").as_uri())
    page.locator("body[data-ready]").wait_for(state="attached")
    return page


def count_characters(text):
    return Counter(re.findall(r"\w", unicodedata.normalize("NFKC", text)))


def assert_pdf_has_all_text(page):
    texts = page.evaluate(GET_TEXTS)
    pdf = PdfReader(io.BytesIO(page.pdf(prefer_css_page_size=True)))
    assert len(pdf.pages) == len(texts)
    for text, pdf_page in zip(texts, pdf.pages, strict=True):
        assert not count_characters(text) - count_characters(pdf_page.extract_text()), text


@pytest.mark.parametrize("deck", DECKS)
def test_deck_fits_and_prints_whole_from_browser_menu(new_page, site, deck):
    page = open_deck(new_page, site, deck)
    assert page.locator("[data-drawn]").count() == page.locator(".figure").count() >= 8
    assert page.evaluate(FIND_LAYOUT_ERRORS) == []
    assert not page.locator(".gl-container canvas").count()  # They are images until shown.
    page.evaluate("Reveal.slide(Reveal.getSlides().findIndex(s => s.querySelector('table')))")
    assert_pdf_has_all_text(page)


def test_deck_prints_whole_from_its_link(new_page, site):
    page = open_deck(new_page, site, "week-3")
    page.get_by_role("link", name="Print or save as PDF").click()
    expect(page.get_by_role("button", name="Print")).to_be_enabled(timeout=120_000)
    assert_pdf_has_all_text(page)


def test_deck_has_live_figures_and_speaker_notes(new_page, site):
    page = open_deck(new_page, site, "week-1")
    slide = page.locator("section.present[data-ready]")
    go_to_first = "query => Reveal.slide(Reveal.getSlides().findIndex(s => s.querySelector(query)))"
    page.evaluate(go_to_first, ".facefuse-plot > img")
    slide.locator(".gl-container canvas").first.wait_for()

    page.evaluate(go_to_first, "input")
    stage = slide.locator(".facefuse-stage")
    before = stage.text_content()
    slide.locator("input").first.click(position={"x": 200, "y": 10})
    expect(stage).not_to_have_text(before)
    index = page.evaluate("Reveal.getIndices().h")
    page.keyboard.press("ArrowRight")  # The slider no longer has the focus.
    assert page.evaluate("Reveal.getIndices().h") == index + 1

    with page.expect_popup() as speaker:
        page.keyboard.press("s")
    notes = speaker.value.locator(".speaker-controls-notes")
    expect(notes).to_contain_text(
        slide.locator("aside p").first.text_content()[:15], timeout=60_000
    )
