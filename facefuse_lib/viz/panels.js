// Draws the panels that panels.py encodes: in the built book, in reports and in JupyterLab.

const PLOT_OPTIONS = {
  responsive: true,
  displayModeBar: false, // It would cover data on a touch screen. The toolbar is below the plot.
  showSendToCloud: false, // Biometric data must never be uploaded.
  scrollZoom: false, // The wheel scrolls the page.
};
const TEXT_COLOUR = "rgb(34, 34, 35)"; // panels.css maps this exact colour to currentColor.

function appendElement(tag, parent, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function purgePlots(stage) {
  stage.querySelectorAll(".js-plotly-plot").forEach((plot) => window.Plotly.purge(plot));
}

// Fill `stage` with panels. Elements are reused, so a 3D view keeps its camera.
async function drawPanels(stage, panels, options = PLOT_OPTIONS) {
  const kinds = panels.map((panel) => panel.kind).join();
  if (stage.dataset.kinds !== kinds) {
    purgePlots(stage);
    stage.replaceChildren();
    stage.dataset.kinds = kinds;
    for (const { kind } of panels) {
      const box = appendElement("div", stage, { className: `facefuse-${kind}` });
      if (kind === "picture") appendElement("img", box);
      appendElement("p", box, { className: "facefuse-caption" });
      if (kind === "plot" || kind === "table") appendElement("div", box);
    }
  }
  const plots = panels.map((panel, index) => {
    const box = stage.children[index];
    const content = JSON.stringify(panel);
    if (box.renderedContent === content) return null; // Skip a panel that has not changed.
    box.renderedContent = content;
    box.querySelector("p").textContent = panel.caption ?? "";
    if (panel.kind === "table") {
      box.lastChild.innerHTML = panel.html;
      box.tabIndex = 0; // So that the arrow keys can scroll a wide one.
    }
    if (panel.kind === "picture") {
      box.style.width = `calc(${panel.width}px * var(--scale, 1))`;
      Object.assign(box.firstChild, { src: panel.source, alt: panel.caption });
    }
    if (panel.kind !== "plot") return null;
    const { data, layout } = structuredClone(panel); // Plotly mutates its arguments.
    layout.font = { ...layout.font, color: TEXT_COLOUR };
    layout.uirevision = "kept";
    layout.dragmode ??= layout.scene ? "orbit" : false; // A touch on a 2D plot scrolls the page.
    const height = layout.height ?? layout.template.layout.height;
    box.lastChild.style.height = `calc(${height}px * var(--scale, 1))`;
    return { element: box.lastChild, data, layout, height };
  });
  // A slide sets --scale now, when every panel has its height and no plot is drawn yet.
  await Promise.allSettled([...stage.querySelectorAll("img")].map((image) => image.decode()));
  stage.dispatchEvent(new Event("facefuse-layout"));
  const drawings = plots.filter(Boolean).map(({ element, data, layout, height }) => {
    layout.height = element.clientHeight || height; // It is 0 outside the document.
    return window.Plotly.react(element, data, layout, options);
  });
  await Promise.all(drawings);
  stage.dataset.drawn = Number(stage.dataset.drawn ?? 0) + 1;
  stage.dispatchEvent(new Event("facefuse-drawn"));
}

// Return a plot as an image's data URL, dark on white regardless of the page's theme.
function renderPlotImage({ data, layout }, options) {
  return window.Plotly.toImage({ data, layout: { ...layout, paper_bgcolor: "white" } }, options);
}

async function convertToPng(source, width, height) {
  const image = Object.assign(new Image(), { src: source });
  await image.decode();
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  canvas.getContext("2d").drawImage(image, 0, 0, width, height);
  return canvas.toDataURL();
}

// Return the content of `stage`, in its current layout, as one SVG with a white background.
async function renderStageSvg(stage) {
  const addNode = (tag, parent, attributes) => {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    return parent?.appendChild(node) ?? node;
  };
  const getBounds = (node) => {
    const [box, origin] = [node.getBoundingClientRect(), stage.getBoundingClientRect()];
    const table = node.startContainer?.parentElement.closest(".facefuse-table");
    const scrollLeft = table?.scrollLeft ?? 0;
    const [x, y] = [box.x - origin.x + scrollLeft + 8, box.y - origin.y + 8];
    return { x, y, width: box.width, height: box.height };
  };
  const width = Math.max(stage.clientWidth, ...[...stage.children].map((box) => box.scrollWidth));
  const size = { width: width + 16, height: stage.clientHeight + 16 };
  const svg = addNode("svg", null, { ...size, viewBox: `0 0 ${size.width} ${size.height}` });
  addNode("rect", svg, { ...size, fill: "white" });
  for (const plot of stage.querySelectorAll(".js-plotly-plot")) {
    const { x, y, width, height } = getBounds(plot);
    const options = { format: "svg", width, height, imageDataOnly: true };
    const source = await renderPlotImage(plot, options);
    const drawing = new DOMParser().parseFromString(source, "image/svg+xml").documentElement;
    addNode("g", svg, { transform: `translate(${x} ${y})` }).append(drawing);
  }
  for (const image of stage.querySelectorAll("img")) {
    const href = await convertToPng(image.src, image.naturalWidth, image.naturalHeight);
    addNode("image", svg, { ...getBounds(image), href });
  }
  for (const textElement of stage.querySelectorAll(".facefuse-caption, th, td")) {
    const { fontSize, fontWeight, fontFamily } = getComputedStyle(textElement);
    const font = { "font-size": fontSize, "font-weight": fontWeight, "font-family": fontFamily };
    let line = null;
    for (const word of textElement.textContent.matchAll(/[^\s-]+[\s-]*|-/g)) {
      const range = new Range();
      range.setStart(textElement.firstChild, word.index);
      range.setEnd(textElement.firstChild, word.index + 1);
      const { x, y, height } = getBounds(range);
      const baseline = String(Math.round(y + 0.8 * height));
      if (line?.getAttribute("y") !== baseline) {
        line = addNode("text", svg, { x, y: baseline, fill: TEXT_COLOUR, ...font });
      }
      line.textContent += word[0];
    }
  }
  const text = new XMLSerializer().serializeToString(svg);
  return { ...size, source: `data:image/svg+xml;charset=utf-8,${encodeURIComponent(text)}` };
}

// Return the figure's caption on a page or in a notebook, or null.
function findCaption(stage) {
  const cell = stage.closest(".cell_output, .jp-OutputArea");
  const captions = [...(cell?.querySelectorAll(".facefuse-figure-caption") ?? [])];
  const isAfter = (node) => stage.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING;
  return captions.find(isAfter) ?? null;
}

// Download the figure with its settings and caption, in a file that is named after them.
async function saveStage(stage, format) {
  const settings = [...stage.parentElement.querySelectorAll(".facefuse-controls label")].map(
    ({ firstChild: name, lastChild: input }) =>
      `${name.textContent}: ${input.selectedOptions?.[0].text ?? input.value}`,
  );
  const caption = findCaption(stage);
  const footer = appendElement("div", stage, { className: "facefuse-text" });
  for (const textContent of [settings.join("; "), caption?.textContent].filter(Boolean)) {
    appendElement("p", footer, { className: "facefuse-caption", textContent });
  }
  const { source, width, height } = await renderStageSvg(stage).finally(() => footer.remove());
  const href = format === "svg" ? source : await convertToPng(source, 3 * width, 3 * height);
  const title = caption
    ? `${caption.firstChild.textContent} ${caption.id.replace("figure-", "")}`
    : stage.getAttribute("aria-label").slice(0, 60);
  const words = [title, ...settings].join(" ").toLowerCase().match(/[\p{L}\d]+(\.\d+)?|(?<=: )-/gu);
  const download = `${words?.join("-").slice(0, 150) ?? "figure"}.${format}`;
  Object.assign(document.createElement("a"), { href, download }).click();
}

// Add a stage to `parent` that shows `getPanels()`, and return the function that redraws it.
function addStage(parent, alt, getPanels) {
  const stage = appendElement("div", parent, { className: "facefuse-stage" });
  stage.setAttribute("role", "figure");
  stage.setAttribute("aria-label", alt);
  let queue = Promise.resolve();
  let isQueued = false;
  const redraw = () => {
    if (isQueued) return; // The queued draw will read the latest state.
    isQueued = true;
    queue = queue.catch(console.error).then(() => {
      isQueued = false;
      return drawPanels(stage, getPanels());
    });
  };
  new ResizeObserver(() => {
    for (const plot of stage.querySelectorAll(".js-plotly-plot")) {
      const isStale = Math.abs(plot.offsetWidth - plot._fullLayout?.width) > 1;
      if (plot.offsetParent && isStale) window.Plotly.Plots.resize(plot);
    }
  }).observe(stage);
  // Plotly stores a 3D view's camera in the layout only when a mouse button is released.
  const storeCamera = ({ target }) =>
    target.matches("canvas") && target.dispatchEvent(new MouseEvent("mouseup"));
  stage.addEventListener("touchend", storeCamera, { capture: true, passive: true });
  const tools = appendElement("div", parent, { className: "facefuse-tools" });
  const addButton = (textContent, onclick) =>
    appendElement("button", tools, { textContent, onclick });
  addButton("Reset view", () => {
    stage.dataset.kinds = ""; // Forces the elements to be rebuilt.
    redraw();
  }).className = "facefuse-reset";
  addButton("Rotate by touch", ({ target }) => {
    const isRotatable = stage.classList.toggle("facefuse-turning");
    target.textContent = isRotatable ? "Stop rotating" : "Rotate by touch";
  }).className = "facefuse-turn";
  addButton("Save PNG", () => saveStage(stage, "png")).className = "facefuse-save";
  addButton("Save SVG", () => saveStage(stage, "svg")).className = "facefuse-save";
  redraw();
  return redraw;
}

// Add sliders and menus to `parent`, and return a function that gives their selected indices.
function addControls(parent, controls) {
  const container = appendElement("div", parent, { className: "facefuse-controls" });
  const inputs = controls.map(({ label, options, start, slider }) => {
    const box = appendElement("label", container);
    appendElement("span", box, { textContent: label });
    const input = slider
      ? appendElement("input", box, { type: "range", min: 0, max: options.length - 1 })
      : appendElement("select", box);
    input.autocomplete = "off"; // The Back button would restore the input but not the figure.
    if (!slider) options.forEach((text, value) => appendElement("option", input, { text, value }));
    const readout = slider ? appendElement("output", box) : {};
    const updateReadout = () => {
      readout.textContent = options[input.value];
      if (slider) input.setAttribute("aria-valuetext", options[input.value]);
    };
    input.value = start;
    updateReadout();
    input.addEventListener("input", updateReadout);
    return input;
  });
  return () => inputs.map((input) => Number(input.value));
}

// A figure that needs no kernel: every state is in the page already.
class StaticFigure extends HTMLElement {
  connectedCallback() {
    const script = this.querySelector("script");
    if (!script) return; // It is already drawn, and was only moved in the DOM.
    const { states, controls, pool } = JSON.parse(script.textContent);
    const expand = (value) => {
      if (value === null || typeof value !== "object") return value;
      if (Array.isArray(value)) return value.map(expand);
      if ("$" in value) return expand(pool[value.$]);
      return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, expand(item)]));
    };
    this.replaceChildren();
    const getIndices = addControls(this, controls);
    const getStateIndex = () =>
      getIndices().reduce((flat, index, k) => flat * controls[k].options.length + index, 0);
    this.oninput = addStage(this, this.dataset.alt, () => expand(states[getStateIndex()]));
  }
}

function defineElement(tag, elementClass) {
  if (!customElements.get(tag)) customElements.define(tag, elementClass);
}

function drawStaticFigures() {
  defineElement("facefuse-static", StaticFigure);
}

if (document.readyState === "loading") addEventListener("DOMContentLoaded", drawStaticFigures);
else if (window.Plotly) drawStaticFigures();
