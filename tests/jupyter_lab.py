"""A real JupyterLab on this machine, for the browser tests and the benchmarks."""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager


@contextmanager
def jupyter_lab(directory):
    """Serve `directory`, and yield a function from a notebook's name to its URL."""
    config_directory = directory / ".jupyter"
    token = secrets.token_hex()
    variables = ["JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR"]
    environment = (
        os.environ | dict.fromkeys(variables, str(config_directory)) | {"FACEFUSE_EXPLORE": "live"}
    )
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        f"--IdentityProvider.token={token}",
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    command = [sys.executable, "-m", "jupyterlab", *options]
    server = subprocess.Popen(command, cwd=directory, env=environment, stderr=subprocess.DEVNULL)
    try:
        while not list(config_directory.glob("jpserver-*-open.html")):
            assert server.poll() is None, "JupyterLab did not start"
            time.sleep(0.2)
        url = json.loads(next(config_directory.glob("jpserver-*.json")).read_text())["url"]
        yield lambda name: f"{url}lab/tree/{name}?token={token}&reset"
    finally:
        server.terminate()
        server.wait()


def run_all_cells(page, url):
    """Open a notebook, wait until its kernel is idle, and start executing all cells."""
    page.goto(url)
    kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
    page.wait_for_function(f"{kernel}?.status === 'idle'")
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
