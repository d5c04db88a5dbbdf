// Workarounds for the theme: on a phone, in search results, and under the file: protocol.

// Under file:, a link to a notebook displays raw JSON, so each chapter embeds its download.
const notebook = document.getElementById("notebook");
if (notebook) {
  const file = new Blob([JSON.parse(notebook.textContent)], { type: "application/x-ipynb+json" });
  const link = { href: URL.createObjectURL(file), download: notebook.dataset.name, target: "" };
  document.querySelectorAll("a.btn-download-source-button").forEach((a) => Object.assign(a, link));
}

// Without --site-url, the wheel's URL is resolved against the page's location.
const installCommand = document.querySelector(".install pre");
if (installCommand && !installCommand.textContent.includes("://")) {
  installCommand.textContent = `python -m pip install "${document.querySelector("a.wheel").href}"`;
}

addEventListener("click", ({ target }) => target.closest("a[href]")?.closest("dialog")?.close());

if (typeof Search !== "undefined") {
  const API_PAGE = "book/reference/docstrings";
  Scorer.score = ([page, , , , score]) => (page === API_PAGE ? score / 10 : score);
  // Excerpts have to be fetched, which file: forbids.
  if (location.protocol === "file:") DOCUMENTATION_OPTIONS.SHOW_SEARCH_SUMMARY = false;
  const htmlToText = Search.htmlToText;
  Search.htmlToText = (html, anchor) => {
    const page = new DOMParser().parseFromString(html, "text/html");
    page.querySelectorAll("details.hide, .cell_input, noscript, .eqno").forEach((node) => node.remove());
    for (const math of page.querySelectorAll(".math")) {
      const source = math.textContent.trim().slice(2, -2); // Without MathJax's delimiters.
      math.replaceWith(/[\\{^_]/.test(source) ? "…" : source);
    }
    return htmlToText(page.documentElement.outerHTML, anchor);
  };
}
