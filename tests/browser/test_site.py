"""Site navigation: downloads, search, a phone and dark mode."""

from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import version
from threading import Thread

import pytest
from page_checks import ALL_DRAWN, contrast_ratio, get_style
from playwright.sync_api import expect

FIRST_CHAPTER = "notebooks/01_scores_and_errors"
RESULTS = "#search-results li"


@pytest.fixture(scope="module")
def site_url(site):
    server = ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)
    )
    Thread(target=server.serve_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()


def test_download_button_saves_student_copy_from_disk(page, site):
    page.goto((site / f"{FIRST_CHAPTER}.html").as_uri())
    page.locator(".dropdown-download-buttons > button").click()
    with page.expect_download() as download:
        page.locator("a.btn-download-source-button").click()
    assert download.value.suggested_filename == "01_scores_and_errors.ipynb"
    saved = download.value.path().read_text("utf-8")
    assert saved == (site / f"_sources/{FIRST_CHAPTER}.ipynb").read_text("utf-8")


def test_front_page_shows_wheel_install_command(page, site_url):
    page.goto(f"{site_url}/book/index.html")
    line = page.locator(".install pre").inner_text()
    assert line.startswith("python -m pip install ")
    assert "://" in line
    assert f"facefuse-{version('facefuse')}-py3-none-any.whl" in line
    assert page.request.get(page.locator("a.wheel").evaluate("a => a.href")).ok


@pytest.mark.parametrize(
    ("query", "expected_url"),
    [
        ("shape index", "07_shape_index.html"),
        ("EER", f"{FIRST_CHAPTER}.html#the-equal-error-rate"),
        ("equal error rate", f"{FIRST_CHAPTER}.html#the-equal-error-rate"),
    ],
)
def test_search_ranks_defining_section_first(page, site, site_url, query, expected_url):
    for root in (site.as_uri(), site_url):
        page.goto(f"{root}/search.html?q={query}")
        page.get_by_text("Search finished").wait_for()
        links = page.locator(f"{RESULTS} a").evaluate_all("links => links.map(a => a.href)")
        assert expected_url in links[0]
        assert not [link for link in links[:3] if "docstrings.html" in link]
    page.wait_for_load_state("networkidle")
    excerpts = " ".join(page.locator(f"{RESULTS}:has(a[href*=notebooks]) p").all_inner_texts())
    assert query.lower() in excerpts.lower()
    assert not [code for code in ("say(", "claim(", "%}", "import ", "\\") if code in excerpts]


def test_sidebars_open_and_close_on_phone(phone, site):
    phone.goto((site / "book/index.html").as_uri())
    phone.locator("button.primary-toggle:visible").first.tap()
    phone.locator(".bd-docs-nav a:visible", has_text="Notation and glossary").first.tap()
    phone.wait_for_url("**/glossary.html")
    phone.locator("button.secondary-toggle:visible").first.tap()
    phone.locator("dialog[open] a", has_text="Terms").tap()
    expect(phone.locator("dialog[open]")).to_have_count(0)
    expect(phone.locator("h2", has_text="Terms")).to_be_in_viewport(timeout=30_000)


def test_swipe_on_3d_view_scrolls_unless_rotation_is_enabled(phone, site):
    phone.goto((site / "notebooks/07_shape_index.html").as_uri())
    phone.wait_for_function(ALL_DRAWN)
    phone.add_style_tag(content="* { scroll-behavior: auto !important }")
    figure = phone.locator(".facefuse:has(.gl-container canvas)").first
    session = phone.context.new_cdp_session(phone)

    def measure_swipe_scroll():
        view = figure.locator(".gl-container canvas").first
        view.evaluate("view => view.scrollIntoView({block: 'center'})")
        before = phone.evaluate("scrollY")
        for kind, y in [("Start", 420), ("Move", 390), ("Move", 360), ("Move", 330), ("End", 0)]:
            points = [{"x": 195, "y": y}] if y else []
            session.send(
                "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points}
            )
        phone.evaluate("new Promise(requestAnimationFrame)")
        return phone.evaluate("scrollY") - before

    figure.get_by_text("Rotate by touch").tap()
    get_camera = "plot => JSON.stringify(plot.layout.scene.camera)"
    plot = figure.locator(".js-plotly-plot:has(canvas)").first
    initial_camera = plot.evaluate(get_camera)
    assert measure_swipe_scroll() == 0
    assert plot.evaluate(get_camera) != initial_camera  # Saving and redrawing read the layout.
    figure.get_by_text("Stop rotating").tap()
    assert measure_swipe_scroll() > 30


def test_dark_mode_and_print_have_sufficient_contrast(new_page, site, site_url):
    page = new_page(1280, 720, color_scheme="dark")
    page.goto(f"{site_url}/search.html?q=threshold")
    assert page.locator("html").get_attribute("data-theme") == "dark"
    assert contrast_ratio(page.locator("span.highlighted").first) > 4.5
    page.goto((site / f"{FIRST_CHAPTER}.html").as_uri())
    page.wait_for_function(ALL_DRAWN)
    page.locator(".btn-fullscreen-button").hover()
    assert contrast_ratio(page.locator(".tooltip-inner")) > 4.5
    plot = page.locator(".js-plotly-plot").first
    plot.evaluate("plot => Plotly.Fx.hover(plot, [{curveNumber: 0, pointNumber: 5}])")
    label = plot.locator(".hovertext").first
    assert (
        contrast_ratio(label.locator("text.nums"), get_style(label.locator("path"), "fill")) > 4.5
    )
    elements = [plot.locator(".xtitle"), page.locator(".bd-article p").first]
    assert min(contrast_ratio(element, "rgb(20, 24, 30)") for element in elements) > 7
    page.emulate_media(media="print")
    assert min(contrast_ratio(element, "rgb(255, 255, 255)") for element in elements) > 7


def test_chapter_12_figures_fit_laptop_screen(new_page, site):
    page = new_page(1280, 720)
    page.goto((site / "notebooks/12_all_ten_rules.html").as_uri())
    page.wait_for_function(ALL_DRAWN)
    available_height = 720 - page.locator(".bd-header-article").bounding_box()["height"]
    for figure in page.locator(".facefuse:has(input, select)").all():
        assert figure.bounding_box()["height"] <= available_height
    find_clipped = (
        "tables => tables.filter(t => t.scrollWidth > t.clientWidth).map(t => t.textContent)"
    )
    assert page.locator(".facefuse-table").evaluate_all(find_clipped) == []
