"""The built book, opened from disk with no kernel and no network."""

from urllib.parse import unquote, urlsplit

import pytest
from bs4 import BeautifulSoup
from page_checks import ALL_DRAWN, HAS_MARKS

from facefuse_lib.course.contents import list_chapters
from facefuse_lib.course.source import SOURCES

CHAPTERS = [path.stem for path in list_chapters(SOURCES)]
SAMPLED_CHAPTERS = ("01", "07", "15")  # Charts, 3D views and pictures.
# All that a figure shows: its text, shapes, colours and images, and the pixels of its 3D views.
GET_APPEARANCE = """async stage => {
  for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
  return stage.textContent + [...stage.querySelectorAll('path, text, rect, image, img, canvas')].map(
    node => node.toDataURL?.() ?? ['d', 'transform', 'style', 'href', 'src'].map(name => node.getAttribute(name)));
}"""
LEGENDS_DO_NOT_OVERLAP = """[...document.querySelectorAll('.js-plotly-plot')].every(plot => {
  const [legend, data] = ['.legend', '.nsewdrag'].map(s => plot.querySelector(s)?.getBoundingClientRect());
  return !legend || !data || legend.bottom <= data.top + 3 || legend.top >= data.bottom;
})"""
EQUATIONS_FIT = """[...document.querySelectorAll('div.math mjx-container')].every(
  equation => equation.scrollWidth <= equation.clientWidth + 2)"""


def open_chapter(page, site, chapter):
    page.goto((site / "notebooks" / f"{chapter}.html").as_uri())
    page.wait_for_function(ALL_DRAWN)


@pytest.mark.parametrize("chapter", CHAPTERS)
def test_chapter_draws_every_figure(page, site, chapter):
    open_chapter(page, site, chapter)
    assert page.locator(".facefuse:has(input, select)").count() >= 2
    assert not page.locator(
        ".output.stderr, .output.traceback, mjx-merror, [data-mjx-error]"
    ).count()
    assert (
        page.locator("details[open]").count()
        == page.locator(".bd-sidebar-primary details[open]").count()
    )

    for stage in page.locator(".facefuse-stage").all():
        assert len(stage.get_attribute("aria-label")) > 20
        for plot in stage.locator(".js-plotly-plot").element_handles():
            page.wait_for_function(HAS_MARKS, arg=plot, timeout=30_000)
        assert stage.locator("img").evaluate_all("images => images.every(i => i.naturalWidth > 0)")


@pytest.mark.parametrize(
    "chapter",
    [
        pytest.param(c, marks=() if c[:2] in SAMPLED_CHAPTERS else pytest.mark.thorough)
        for c in CHAPTERS
    ],
)
def test_chapter_controls_update_figures_and_page_fits_phone(page, site, chapter):
    open_chapter(page, site, chapter)
    page.add_style_tag(content="* { scroll-behavior: auto !important }")
    for figure in page.locator(".facefuse").all():
        stage = figure.locator(".facefuse-stage")
        alt = stage.get_attribute("aria-label")
        for control in figure.locator("input, select").all():
            before = stage.evaluate(GET_APPEARANCE)
            count = stage.get_attribute("data-drawn")
            start = control.input_value()
            control.press("End")
            if control.input_value() == start:
                control.press("Home")
            figure.locator(f".facefuse-stage:not([data-drawn='{count}'])").wait_for()
            assert stage.evaluate(GET_APPEARANCE) != before, f"A control has no effect in: {alt}"

    assert not page.locator(".modebar-btn").count()  # It offers uploads, and covers data.
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function("document.documentElement.scrollWidth <= 390", timeout=20_000)
    page.reload()  # A first drawing at this width can differ from a resized one.
    page.wait_for_function(ALL_DRAWN)
    page.wait_for_function(LEGENDS_DO_NOT_OVERLAP, timeout=20_000)
    page.wait_for_function(EQUATIONS_FIT, timeout=20_000)


def test_other_pages_fit_phone(page, site):
    page.set_viewport_size({"width": 390, "height": 800})
    for path in site.glob("book/**/*.html"):
        page.goto(path.as_uri())
        page.evaluate("window.MathJax?.startup.promise")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, path.name
        assert page.evaluate(EQUATIONS_FIT), path.name


def test_api_page_has_no_autodoc_artefacts_or_local_paths(site):
    index, docstrings = (
        BeautifulSoup((site / f"book/reference/{name}.html").read_text("utf-8"), "html.parser")
        for name in ("api", "docstrings")
    )
    names = index.select("#index-of-names td:last-child code")
    assert len(names) > 200
    for name in names:
        assert docstrings.find(id=name.parent["href"].partition("#")[2]), name.text
    text = docstrings.text
    for artefact in (str(SOURCES), "Type:", "Alias for field", "(yaw, pitch,)"):
        assert artefact not in text


def test_appearance_is_stable_across_redraws(page, site):
    """Otherwise a control with no effect would pass the test of the controls."""
    page.goto((site / "notebooks/04_point_clouds.html").as_uri())
    page.wait_for_function(ALL_DRAWN)
    for figure in page.locator(".facefuse:has(input, select)").all():
        stage = figure.locator(".facefuse-stage")
        before = stage.evaluate(GET_APPEARANCE)
        count = stage.get_attribute("data-drawn")
        figure.locator("input, select").first.dispatch_event("input")
        figure.locator(f".facefuse-stage:not([data-drawn='{count}'])").wait_for()
        assert stage.evaluate(GET_APPEARANCE) == before


def test_controls_match_figure_after_back_navigation(page, site):
    page.goto((site / "notebooks/01_scores_and_errors.html").as_uri())
    figure = page.locator(".facefuse:has(input)").first
    slider = figure.locator("input")
    caption = figure.locator(".facefuse-caption").first
    page.wait_for_function(ALL_DRAWN)
    captions = {slider.input_value(): caption.text_content()}
    slider.press("End")
    figure.locator("[data-drawn]:not([data-drawn='1'])").wait_for()
    captions[slider.input_value()] = caption.text_content()
    page.goto((site / "book/index.html").as_uri())
    page.go_back()
    page.wait_for_function(ALL_DRAWN)
    assert caption.text_content() == captions[slider.input_value()]


def test_links_resolve_and_pages_are_within_size_limit(site):
    for path in (path for name in ("notebooks", "book") for path in site.glob(f"{name}/**/*.html")):
        assert path.stat().st_size < 6e6, path.name
        for link in BeautifulSoup(path.read_text("utf-8"), "html.parser").select("a[href]"):
            target = urlsplit(link["href"])
            if target.path and not target.scheme:
                assert (path.parent / unquote(target.path)).exists(), (path.name, target.path)
    assert sum(path.stat().st_size for path in site.rglob("*")) < 80e6


@pytest.mark.parametrize("chapter", CHAPTERS)
def test_chapter_links_to_student_copy(site, chapter):
    download = f"_sources/notebooks/{chapter}.ipynb"
    assert download in (site / "notebooks" / f"{chapter}.html").read_text("utf-8")
    text = (site / download).read_text("utf-8")
    assert ".check(" in text
    assert ".verify(" not in text
    assert ".whl" in text
