// The JupyterLab front end of a live figure. It follows panels.js in the same module.
// The widget has no view. It replaces the snapshot that the notebook stores.

const KERNEL_TIMEOUT_MS = 1500; // After this, a hint says that the kernel has not responded.
const SNAPSHOT_SCALE = 1.5;
const elementFactories = (window.facefuseFigures ??= new Map()); // By figure key.

// Put each live figure into its output. JupyterLab adds and removes outputs as they scroll by.
function attachFigures() {
  for (const anchor of document.getElementsByClassName("facefuse-live")) {
    const liveElement = elementFactories.get(anchor.id)?.();
    if (liveElement && liveElement.parentNode !== anchor) anchor.replaceChildren(liveElement);
  }
}

async function loadPlotly(transport) {
  const source = new Blob([transport.get("value")], { type: "text/javascript" });
  await import(URL.createObjectURL(source));
}

function createLiveElement(model, transport) {
  const root = Object.assign(document.createElement("div"), { className: "facefuse" });
  const getIndices = addControls(root, model.get("controls"));
  const hint = appendElement("p", root, { className: "facefuse-hint", role: "status" });
  let panels = model.get("initial_panels");
  let timer;
  const redraw = addStage(root, model.get("alt"), () => JSON.parse(panels));
  for (const control of root.querySelectorAll("input, select, button")) {
    control.dataset.lmSuppressShortcuts = true; // JupyterLab would intercept its key events.
  }
  const handleResponse = (response) => {
    clearTimeout(timer);
    hint.textContent = response.error ?? "";
    panels = response.panels ?? "[]";
    redraw();
  };
  const getPrecomputed = () => model.get("precomputed_states")[getIndices()];
  // A precomputed state is drawn even during a drag; any other is requested on release.
  root.oninput = () => getPrecomputed() && handleResponse({ panels: getPrecomputed() });
  root.onchange = () => {
    if (getPrecomputed()) return;
    clearTimeout(timer);
    timer = setTimeout(() => {
      hint.textContent =
        "Waiting for the kernel. If it was restarted or shut down, run the cells again, " +
        "from the top down to this one.";
    }, KERNEL_TIMEOUT_MS);
    try {
      model.send({ indices: getIndices() });
    } catch (error) {
      console.warn(error); // The kernel is disconnected, as the hint will say.
    }
  };
  transport.on("msg:custom", (response) => {
    const isStale = String(response.indices) !== String(getIndices());
    if (response.key === model.get("key") && !isStale) handleResponse(response);
  });
  return root;
}

// Only a browser can rasterise a plot, so it sends an image back for the snapshot.
async function sendSnapshot(model) {
  const panels = JSON.parse(model.get("initial_panels"));
  const graphics = panels.filter(({ kind }) => kind === "plot" || kind === "picture");
  if (!graphics.length) return;
  const root = appendElement("div", document.body, { className: "facefuse facefuse-offscreen" });
  const stage = appendElement("div", root, { className: "facefuse-stage" });
  await drawPanels(stage, graphics, { staticPlot: true });
  const { source, width, height } = await renderStageSvg(stage);
  purgePlots(stage);
  root.remove();
  const url = await convertToPng(source, SNAPSHOT_SCALE * width, SNAPSHOT_SCALE * height);
  model.set("snapshot", { png: url.split(",")[1], width });
  model.save_changes();
}

async function initialiseFigure(model) {
  const transport = await model.widget_manager.get_model(model.get("transport_id"));
  await (window.facefusePlotly ??= loadPlotly(transport));
  let liveElement;
  const getElement = () => (liveElement ??= createLiveElement(model, transport));
  elementFactories.set(model.get("key"), getElement);
  window.facefuseObserver ??= new MutationObserver(attachFigures);
  window.facefuseObserver.observe(document.body, { childList: true, subtree: true });
  attachFigures();
  if (model.get("snapshot").png) return;
  // Snapshots are queued, since a page has a limited number of WebGL contexts.
  const queue = window.facefuseStills ?? Promise.resolve();
  window.facefuseStills = queue.then(() => sendSnapshot(model)).catch(console.error);
}

export default {
  initialize({ model }) {
    initialiseFigure(model); // Not awaited: anywidget times out on a slow initialisation.
  },
};
