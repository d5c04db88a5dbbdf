"""The editor of a code exercise, in a small book, against the real Pyodide."""

import shutil

import pytest
from exercise_books import COUNT_STUB, DOUBLE_STUB, build_small_book, make_chapter
from page_checks import contrast_ratio, get_style
from playwright.sync_api import expect

CHAPTER = "notebooks/01.html"
SOLUTION = "import numpy as np\ndef count_labels(labels):\n    return np.bincount(labels)"


@pytest.fixture(scope="module")
def host_directory(tmp_path_factory, pyodide_directory):
    """Two copies of a course on one host. Only `site` has the runtime that both refer to."""
    directory = tmp_path_factory.mktemp("host")
    chapters = {"01": make_chapter(), "02": make_chapter()}
    site = build_small_book(directory, chapters, only=["1"], pyodide_url="pyodide")
    shutil.copytree(site, directory / "other")
    shutil.copytree(pyodide_directory, site / "pyodide")
    return directory


@pytest.fixture(scope="module")
def host_url(host_directory, serve_directory):
    return serve_directory(host_directory)


@pytest.fixture
def exercise(page, host_url):
    page.goto(f"{host_url}/site/{CHAPTER}")
    return page.locator("[data-exercise=count_labels]")


def get_code(exercise):
    return exercise.locator(".ace_editor").evaluate("element => ace.edit(element).getValue()")


def set_code(exercise, code):
    script = "(element, code) => { ace.edit(element).setValue(code) }"
    exercise.locator(".ace_editor").evaluate(script, code)


def click_button(exercise, name):
    exercise.get_by_role("button", name=name).click()


def wait_for_feedback(exercise):
    exercise.and_(exercise.page.locator(":not([data-status=busy])")).wait_for()
    return exercise.get_by_role("status").inner_text()


def run_code(exercise, code):
    set_code(exercise, code)
    click_button(exercise, "Run")
    return wait_for_feedback(exercise)


def test_run_loads_runtime_on_demand_and_records_progress(page, host_url):
    requests = []
    page.context.on("request", lambda request: requests.append(request.url))
    page.goto(f"{host_url}/site/{CHAPTER}", wait_until="networkidle")
    exercise = page.locator("[data-exercise=count_labels]")
    assert get_code(exercise) == COUNT_STUB
    expect(exercise.get_by_text("The first Run loads Python")).to_contain_text(host_url[7:])
    expect(page.locator(".exercise-progress")).to_contain_text("0 of 2 done")
    assert not [url for url in requests if "pyodide" in url]

    assert run_code(exercise, COUNT_STUB).startswith("Not answered yet")
    assert f"{host_url}/site/pyodide/pyodide.asm.wasm" in requests
    assert "Count each label. </script><b>" in run_code(exercise, "count_labels = len")
    assert "Is `return` missing?" in run_code(exercise, SOLUTION.replace("return", "_ ="))
    assert "SyntaxError" in run_code(exercise, "def (")
    assert "RecursionError" in run_code(exercise, "def count_labels(x):\n    count_labels(x)")
    assert "OSError" in run_code(exercise, "input()")
    assert "SystemExit" in run_code(exercise, "import sys\nsys.exit()")
    assert "must define" in run_code(exercise, "print('<img src=x>', end='')")
    assert exercise.locator(".exercise-output").inner_text() == "<img src=x>"
    assert run_code(exercise, SOLUTION) == "✓ Right."

    page.reload()
    assert get_code(exercise) == SOLUTION
    expect(exercise.get_by_text("✓ Done")).to_be_visible()
    expect(page.locator(".exercise-progress")).to_contain_text(
        "1 of 2 done✓ Exercise 1○ Exercise 2"
    )


def test_endless_loop_times_out_with_bounded_output_and_next_run_works(page, exercise):
    set_code(exercise, "while True:\n    print('again')")
    click_button(exercise, "Run")
    queued = page.locator("[data-exercise=double]")
    assert run_code(queued, "def double(x):\n    return 2 * x") == "✓ Right."
    assert "stopped after 5 seconds" in wait_for_feedback(exercise)
    output = exercise.locator(".exercise-output").inner_text()
    assert output.startswith("again\nagain")
    assert output.endswith("[Further output is not shown.]")
    assert len(output) < 5100


def test_load_failure_offers_notebook_and_next_run_retries(page, host_directory, host_url):
    page.goto(f"{host_url}/other/{CHAPTER}")
    exercise = page.locator("[data-exercise=count_labels]")
    assert "Python could not be loaded" in run_code(exercise, SOLUTION)
    with page.expect_download() as download:
        exercise.get_by_role("link", name="notebook").click()
    notebook = download.value.path().read_text("utf-8")
    assert "counting.check(count_labels)" in notebook
    assert "np.bincount(labels)" not in notebook

    runtime = shutil.copytree(host_directory / "site/pyodide", host_directory / "other/pyodide")
    (runtime / "pyodide.asm.wasm").write_bytes(b"truncated")
    assert "WebAssembly" in run_code(exercise, SOLUTION)
    shutil.copy(host_directory / "site/pyodide/pyodide.asm.wasm", runtime)
    assert run_code(exercise, SOLUTION) == "✓ Right."


@pytest.mark.parametrize("protocol", ["http", "file"])
def test_saved_code_is_separate_for_each_course(page, host_directory, host_url, protocol):
    root = host_url if protocol == "http" else host_directory.as_uri()
    exercise = page.locator("[data-exercise=count_labels]")
    page.goto(f"{root}/site/{CHAPTER}")
    set_code(exercise, "mine")
    page.goto(f"{root}/other/{CHAPTER}")
    assert get_code(exercise) == COUNT_STUB
    page.goto(f"{root}/site/{CHAPTER}")
    assert get_code(exercise) == "mine"
    assert get_code(page.locator("[data-exercise=double]")) == DOUBLE_STUB


def test_reset_is_reversible_after_reload(page, exercise):
    set_code(exercise, "first")
    click_button(exercise, "Reset")
    click_button(exercise, "Reset")
    page.reload()
    assert get_code(exercise) == COUNT_STUB
    set_code(exercise, "second")
    for expected in ("first", "second"):
        click_button(exercise, "Restore my code")
        assert get_code(exercise) == expected


def test_editor_warns_if_storage_is_unavailable(page, exercise):
    page.evaluate("Object.defineProperty(window, 'localStorage', {get() { throw Error() }}) && 0")
    set_code(exercise, "mine")
    expect(exercise.get_by_text("Copy it before you leave")).to_be_visible()
    click_button(exercise, "Reset")
    click_button(exercise, "Restore my code")
    assert get_code(exercise) == "mine"


def test_keyboard_indents_runs_and_leaves_editor(page, host_directory):
    page.goto((host_directory / "site" / CHAPTER).as_uri())
    exercise = page.locator("[data-exercise=count_labels]")
    exercise.get_by_role("button", name="Run").focus()
    for key in ("Shift+Tab", "Enter", "Control+a"):
        page.keyboard.press(key)
    page.keyboard.type("def f(x):\nif x:\npass")
    assert get_code(exercise) == "def f(x):\n    if x:\n        pass"
    page.keyboard.press("Shift+Enter")
    assert "cannot load it from disk" in wait_for_feedback(exercise)
    page.keyboard.press("Escape")
    page.keyboard.press("Tab")
    expect(exercise.get_by_role("button", name="Run")).to_be_focused()


def test_editor_is_legible_on_phone_in_dark_mode_and_in_print(new_page, host_url):
    page = new_page(390, 800, has_touch=True, is_mobile=True, color_scheme="dark")
    page.goto(f"{host_url}/site/{CHAPTER}")
    exercise = page.locator("[data-exercise=count_labels]")
    editor = exercise.locator(".ace_editor")
    editor.tap()
    page.keyboard.insert_text("  # 1 edit")
    expect(editor).to_contain_text("# 1 edit")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    background = get_style(editor, "backgroundColor")
    tokens = editor.locator(".ace_line span").all()
    assert len({get_style(token, "color") for token in tokens}) >= 4
    assert min(contrast_ratio(token, background) for token in tokens) > 4.5
    page.emulate_media(media="print")
    assert exercise.inner_text() == get_code(exercise)


def test_chapter_that_did_not_run_has_no_editor(host_directory):
    text = (host_directory / "site/notebooks/02.html").read_text("utf-8")
    assert "count_labels" in text
    assert "data-exercise" not in text
    assert "ace.js" not in text
