import os
import re
import shutil
import socket
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pytest
from marionette_driver.marionette import Marionette
from playwright.sync_api import sync_playwright

from facefuse_lib.course.publishing import build_book
from facefuse_lib.course.pyodide import LOCK_FILE

CHROMIUM_FLAGS = [
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    "--disable-background-networking",
    "--disable-gpu-rasterization",  # Emulating a GPU for these takes more CPU time.
    "--disable-gpu-compositing",
    # No test can reach another host, even from a worker.
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
FIREFOX_PREFERENCES = {"network.proxy.type": 0, "network.dns.disabled": True}
# WebGL clears its drawing buffer after compositing. The tests need to read it back.
PRESERVE_DRAWING_BUFFER = """const getContext = HTMLCanvasElement.prototype.getContext;
HTMLCanvasElement.prototype.getContext = function (kind, options) {
  return getContext.call(this, kind, {...options, preserveDrawingBuffer: true});
};"""


@pytest.fixture(scope="session")
def browser():
    executable = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if not executable:
        pytest.skip("Chromium is not on PATH; on Debian or Ubuntu: sudo apt install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS)


@pytest.fixture(scope="session")
def site(browser, tmp_path_factory):
    """A fresh build, or the one that FACEFUSE_SITE names."""
    if os.environ.get("FACEFUSE_SITE"):
        return Path(os.environ["FACEFUSE_SITE"]).resolve()
    return build_book(tmp_path_factory.mktemp("site")).parent


@pytest.fixture
def new_page(browser):
    """A page factory. The test fails on an external request, a missing file or a script error."""
    pages = []
    errors = []

    def check_file(request):
        if request.url.startswith("file:"):
            path = Path(url2pathname(urlsplit(request.url).path))
            errors.extend([] if path.exists() else [request.url])

    def open_page(width=1000, height=900, **options):
        page = browser.new_page(viewport={"width": width, "height": height}, **options)
        page.set_default_timeout(120_000)
        page.add_init_script(PRESERVE_DRAWING_BUFFER)
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("requestfailed", check_file)
        external_url = re.compile(r"^https?://(?!127\.0\.0\.1)")
        page.route(external_url, lambda route: (errors.append(route.request.url), route.abort()))
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not errors


@pytest.fixture
def page(new_page):
    return new_page()


@pytest.fixture
def phone(new_page):
    return new_page(390, 800, has_touch=True, is_mobile=True)


@pytest.fixture
def firefox(tmp_path):
    """A stock Firefox, driven by Marionette."""
    executable = shutil.which("firefox-esr") or shutil.which("firefox")
    if not executable:
        pytest.skip("Firefox is not on PATH; on Debian: sudo apt install firefox-esr")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    firefox = Marionette(
        bin=executable,
        port=port,
        headless=True,
        gecko_log=str(tmp_path / "log"),
        prefs=FIREFOX_PREFERENCES,
    )
    try:
        firefox.start_session()
        firefox.set_window_rect(width=1280, height=800)
        yield firefox
    finally:
        firefox.cleanup()


class FileHandler(SimpleHTTPRequestHandler):
    def end_headers(self):
        if self.server.allows_cors:
            self.send_header("Access-Control-Allow-Origin", "*")
        super().end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def serve_directory():
    """A function that serves a directory on the loopback address, and returns its URL."""
    servers = []

    def serve(directory, allows_cors=False):
        server = ThreadingHTTPServer(("127.0.0.1", 0), partial(FileHandler, directory=directory))
        server.allows_cors = allows_cors
        Thread(target=server.serve_forever, daemon=True).start()
        servers.append(server)
        return f"http://127.0.0.1:{server.server_port}"

    yield serve
    for server in servers:
        server.shutdown()


@pytest.fixture(scope="session")
def pyodide_directory(pytestconfig):
    directory = pytestconfig.rootpath / "build/pyodide"
    if not (directory / LOCK_FILE).exists():
        pytest.skip("Pyodide is missing: python -m facefuse_lib.course.pyodide build/pyodide")
    return directory


@pytest.fixture(scope="session")
def pyodide_url(pyodide_directory, serve_directory):
    """The runtime on an origin of its own, with the CORS header that a public host sends."""
    return serve_directory(pyodide_directory, allows_cors=True) + "/"
