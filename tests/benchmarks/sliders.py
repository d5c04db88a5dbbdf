"""Latency of each explorer in JupyterLab, from an input event to the redrawn frame."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
from browser.conftest import CHROMIUM_FLAGS
from jupyter_lab import jupyter_lab, run_all_cells
from playwright.sync_api import sync_playwright

from facefuse_lib.course.source import SOURCES

NOTEBOOK = "jupyterapp.shell.currentWidget"
# Runs in the page: steps each control up and down, for at least twenty changes in total.
SWEEP_SCRIPT = """async (stage) => {
  const controls = stage.closest('.facefuse').querySelectorAll('input, select'), durations = [];
  const sleep = (ms) => new Promise(resolve => setTimeout(resolve, ms));
  for (const control of controls) {
    let isIncreasing = true;
    for (let move = 0; move < 20 / controls.length; move++) {
      const drawn = new Promise(resolve => new MutationObserver(resolve).observe(stage, {attributeFilter: ['data-drawn']}));
      const start = performance.now();
      if (control.tagName === 'SELECT') {
        control.selectedIndex = (control.selectedIndex + 1) % control.length;
      } else {
        const value = Number(control.value);
        isIncreasing = value < Number(control.max) && (isIncreasing || value === 0);
        control.value = value + (isIncreasing ? 1 : -1);
      }
      for (const type of ['input', 'change']) control.dispatchEvent(new Event(type, {bubbles: true}));
      await Promise.race([drawn, sleep(3000)]); // A change with no response counts as this timeout.
      await new Promise(requestAnimationFrame);
      durations.push(performance.now() - start);
      await sleep(150);
    }
  }
  return durations;
}"""


def time_explorers(page, chapter):
    """Yield each explorer's name (chapter, cell and control labels) and its latencies."""
    page.wait_for_function(
        f"{NOTEBOOK}.model.toJSON().cells.findLast(cell => cell.cell_type === 'code').execution_count"
    )
    page.evaluate("window.facefuseStills")
    for index, cell in enumerate(page.evaluate(f"{NOTEBOOK}.model.toJSON().cells")):
        if "to change this" not in str(cell.get("outputs")):
            continue
        page.evaluate(f"{NOTEBOOK}.content.scrollToItem({index}, 'center')")
        stage = page.wait_for_function(
            f"{NOTEBOOK}.content.widgets[{index}].node.querySelector('.facefuse:has(select, input) [data-drawn]')"
        )
        stage.evaluate("stage => stage.scrollIntoView()")
        page.wait_for_timeout(1000)
        durations = stage.evaluate(SWEEP_SCRIPT)
        result = {"median": round(np.median(durations)), "p95": round(np.percentile(durations, 95))}
        result["3D"] = stage.evaluate("stage => !!stage.querySelector('canvas')")
        result["moves"] = len(durations)
        if hint := stage.evaluate("s => s.parentNode.querySelector('.facefuse-hint').textContent"):
            result["hint"] = hint
            result["kernel"] = page.evaluate(f"{NOTEBOOK}.sessionContext.kernelDisplayStatus")
        labels = stage.evaluate(
            "stage => [...stage.parentNode.querySelectorAll('label span')].map(s => s.textContent)"
        )
        name = f"{chapter} cell {index}: {', '.join(labels)}"
        print(f"{name:60} {result}", flush=True)
        yield name, result


def run_benchmarks(chapters="*"):
    results = {}
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS
        )
        with jupyter_lab(Path(directory)) as get_url:
            for source in sorted(SOURCES.glob(f"notebooks/{chapters}.ipynb")):
                page = browser.new_page()
                page.set_default_timeout(600_000)
                run_all_cells(page, get_url(Path(shutil.copy(source, directory)).name))
                results |= time_explorers(page, source.name[:2])
                page.evaluate(f"{NOTEBOOK}.sessionContext.shutdown()")
                page.close()
    return {"sliders": results}
