"""Explorers in a real JupyterLab, and reports opened from disk."""

import io
import re
from xml.etree import ElementTree

import nbformat
import numpy as np
from jupyter_lab import jupyter_lab, run_all_cells
from nbconvert import HTMLExporter
from page_checks import ALL_DRAWN, contrast_ratio
from PIL import Image
from playwright.sync_api import expect

from facefuse_lib.course.publishing import _execute_notebook
from facefuse_lib.data.readers.score_files import ScoreFile
from facefuse_lib.scores import Scores
from facefuse_lib.studies.decision import decision_study
from facefuse_lib.studies.score_study import score_study
from facefuse_lib.viz.report import write_report

CELL = """
import numpy as np, pandas as pd, plotly.graph_objects as go
from facefuse_lib.viz import Control, Picture, caption, cloud_trace, explore, figure, scene, show

def draw(height, rule):
    "One bar."
    return figure(go.Bar(x=[rule], y=[height], marker_color="red"), title=f"{rule} is {height}")

explore(draw, height=Control([1, 3], live=range(2, 20)), rule=["SUM", "HC"])
caption("1.2", "one-bar", "A bar & its height.")
cloud = scene(cloud_trace(np.random.default_rng(0).normal(0, 30, (2000, 3)), "red"), height=200)
show([cloud, Picture(np.eye(9), "A diagonal"), pd.DataFrame({"EER": [4.25]})], "Three kinds.")
"""
FIRST_TRACE = "document.querySelector('.js-plotly-plot')?.data?.[0]"
NOTEBOOK = "jupyterapp.shell.currentWidget"


def make_notebook():
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    return nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)], metadata=kernel)


def count_red_pixels(png):
    pixels = np.asarray(Image.open(io.BytesIO(png)).convert("RGB"), int)
    return np.count_nonzero(pixels[..., 0] - pixels[..., 1] > 100)


def assert_figures_visible(page, plots):
    expect(page.locator(plots)).to_have_count(2, timeout=60_000)
    for plot in page.locator(plots).all():
        assert count_red_pixels(plot.screenshot()) > 200
    expect(page.get_by_role("cell", name="4.25")).to_be_visible()
    assert not page.get_by_text("Error displaying").count()


def open_export(page, notebook, path):
    """Export to HTML, without the scripts that nbconvert's own template takes from a CDN."""
    html, _ = HTMLExporter(require_js_url="", mathjax_url="").from_notebook_node(notebook)
    path.write_text(html, "utf-8")
    page.goto(path.as_uri())


def test_notebook_is_live_with_kernel_and_keeps_snapshots_without(page, tmp_path):
    # Simulate a busy browser, in which anywidget's two-second initialisation timeout expires.
    page.add_init_script(
        "const wait = AbortSignal.timeout;"
        "AbortSignal.timeout = (ms) => wait.call(AbortSignal, ms === 2000 ? 0 : ms);"
        "addEventListener('unhandledrejection', (event) =>"
        "  /Failed to initialize model/.test(event.reason) && event.preventDefault());"
    )
    notebook = make_notebook()
    notebook.cells[0].source += 'explore(lambda word: f"Said {word}", word=["yes", "no"])'
    nbformat.write(notebook, tmp_path / "a.ipynb")
    with jupyter_lab(tmp_path) as get_url:
        run_all_cells(page, get_url("a.ipynb"))
        page.wait_for_function(f"{NOTEBOOK}.model.toString().match(/iVBORw0KGgo/g)?.length === 2")
        assert_figures_visible(page, ".js-plotly-plot")
        expect(page.get_by_text("A diagonal", exact=True)).to_be_visible()
        assert not page.locator(".jp-RenderedImage:visible").count()
        page.locator(".facefuse input").press("ArrowRight")
        page.wait_for_function(
            f"{FIRST_TRACE}?.y[0] === 2"
        )  # A step that only the kernel can draw.
        page.locator(".facefuse select").first.select_option("HC")
        page.get_by_text("HC is 2", exact=True).wait_for()
        assert page.evaluate(f"{FIRST_TRACE}.x") == ["HC"]
        assert not page.locator(".modebar-btn, .facefuse-hint:visible").count()
        with page.expect_download() as download:
            page.get_by_text("Save SVG").first.click()
        assert download.value.suggested_filename == "figure-1.2-one-bar-height-2-rule-hc.svg"
        text = "".join(ElementTree.parse(download.value.path()).getroot().itertext())
        assert "height: 2; rule: HCFigure 1.2. A bar & its height." in text

        page.evaluate(f"{NOTEBOOK}.sessionContext.restartKernel()")
        page.locator(".facefuse input").press("ArrowRight")
        page.get_by_text("run the cells again").wait_for()
        page.locator(".facefuse select").last.select_option("no")  # This state was precomputed.
        page.get_by_text("Said no").wait_for()

        page.evaluate(f"{NOTEBOOK}.context.save()")
        page.evaluate(f"{NOTEBOOK}.sessionContext.shutdown()")
        saved = nbformat.read(tmp_path / "a.ipynb", as_version=4)
        assert (tmp_path / "a.ipynb").stat().st_size < 200_000
        saved.metadata.title = "Handed in"  # It is now untrusted, as on a marker's machine.
        nbformat.write(saved, tmp_path / "b.ipynb")
        page.goto(get_url("b.ipynb"))
        assert_figures_visible(page, ".jp-RenderedImage img")

        page.get_by_role("menuitem", name="File").click()
        page.get_by_text("Save and Export Notebook As").click()
        page.get_by_role("menuitem", name="HTML", exact=True).click()
        with page.context.expect_event("download") as download:
            page.locator(".jp-Dialog .jp-mod-accept").click()  # With the dialog's defaults.
        html = download.value.path().read_text("utf-8")
        page.goto("about:blank")
    page.set_content(re.sub(r"(?s)<script.*?</script>", "", html))  # They come from a CDN.
    assert_figures_visible(page, ".jp-RenderedImage img")
    assert "<" not in "".join(page.locator(".jp-OutputArea").all_inner_texts())


def test_headless_notebook_exports_savable_figures(page, tmp_path):
    notebook = make_notebook()
    _execute_notebook(notebook, "a", mode="live")
    assert len(nbformat.writes(notebook)) < 2.5e6
    open_export(page, notebook, tmp_path / "a.html")
    expect(page.locator("[data-drawn]")).to_have_count(2, timeout=60_000)
    assert_figures_visible(page, ".js-plotly-plot")

    page.add_style_tag(content="body, .facefuse { background: black; color: white }")
    for figure, text in zip(page.locator(".facefuse").all(), ["SUM is 1", "4.25"], strict=True):
        files = {}
        for kind in ("PNG", "SVG"):
            with page.expect_download() as download:
                figure.get_by_text(f"Save {kind}").click()
            files[kind] = download.value.path().read_bytes()
        assert count_red_pixels(files["PNG"]) > 200
        assert Image.open(io.BytesIO(files["PNG"])).getpixel((0, 0)) == (255, 255, 255, 255)
        assert text in "".join(ElementTree.fromstring(files["SVG"]).itertext())


def open_report(page, study, path):
    write_report(study, path)
    page.goto(path.as_uri())
    page.wait_for_function(ALL_DRAWN)


def test_report_draws_offline_and_escapes_labels(page, tmp_path):
    scores = Scores.similarities(np.random.default_rng(0).random((9, 9)) + np.eye(9))
    name = "<b>x</b></script>"
    file = ScoreFile.from_scores(scores, {probe: probe for probe in scores.probes})
    open_report(page, score_study({name: file}), tmp_path / "report.html")
    assert page.locator(".legendtext").all_text_contents()[:2] == [name, name]
    assert page.locator("tbody th").all_text_contents() == [name]
    assert not page.locator("b").count()


def test_report_with_long_names_fits_phone_and_prints_legibly(phone, tmp_path):
    files = {}
    for seed in range(4):
        scores = Scores.similarities(np.random.default_rng(seed).random((30, 30)) + np.eye(30) / 2)
        truth = {probe: probe for probe in scores.probes}
        files[f"{'a_long_name_' * 6}{seed}"] = ScoreFile.from_scores(scores, truth)
    phone.emulate_media(color_scheme="dark")
    open_report(phone, score_study(files), tmp_path / "report.html")
    assert phone.evaluate("document.documentElement.scrollWidth") <= 390
    assert phone.locator(".legendtext").evaluate_all(
        "names => names.every(name => name.getBoundingClientRect().right <= 390)"
    )
    plot = phone.locator(".js-plotly-plot").first
    lines = plot.evaluate("plot => plot.data.map(({line}) => line.color + line.dash)")
    assert len(set(lines)) == len(lines) > 4
    assert contrast_ratio(phone.locator(".xtitle").first, "rgb(18, 18, 18)") > 7
    phone.emulate_media(media="print")
    for selector in (".xtitle", ".legendtext", "td", "h1"):
        assert contrast_ratio(phone.locator(selector).first, "rgb(255, 255, 255)") > 7


def test_study_report_has_contact_sheet(page, tmp_path, small_set):
    open_report(page, decision_study(small_set), tmp_path / "report.html")
    assert page.locator(".facefuse-picture").count() == len(small_set.sources)
    assert page.locator(".js-plotly-plot").count() > 3
    assert page.locator("p", has_text="fold E1 alone").count() == 2
