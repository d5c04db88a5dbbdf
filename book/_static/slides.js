// Runs a deck. Every figure is drawn after loading, so that the browser can print at any time.

const IS_PRINT_VIEW = location.search.includes("print-pdf");
const DRAW_TIMEOUT_MS = 20_000; // A figure that fails must not block the others.
const MAX_SCALE = 2.6;
const MIN_SCALE = 0.4;
const MIN_FONT_SIZE = 6; // A crowded slide gets small text, and never loses any.

const overflows = (box) =>
  box.scrollHeight > box.clientHeight + 1 || box.scrollWidth > box.clientWidth + 1;

function shrinkText(element, container) {
  let size = parseFloat(getComputedStyle(element).fontSize);
  while (overflows(container) && size > MIN_FONT_SIZE) element.style.fontSize = `${--size}px`;
}

// Whether the pictures wrap unevenly, such as four above one.
function hasShortLastRow(stage) {
  const tops = [...stage.querySelectorAll(".facefuse-picture")].map((box) => box.offsetTop);
  const isSplit = stage.querySelector(".facefuse-picture ~ :not(.facefuse-picture) ~ .facefuse-picture");
  const countRow = (top) => tops.filter((other) => other === top).length;
  return !isSplit && 2 * countRow(tops.at(-1)) < countRow(tops[0]);
}

// Scale the plots' heights and the pictures to fill the slide. Their text keeps its size.
function fitFigure(stage) {
  const figure = stage.parentElement;
  // The scale never grows again, or the figure would jump about while a slider moves.
  for (stage.scale ??= MAX_SCALE; stage.scale > MIN_SCALE; stage.scale *= 0.98) {
    stage.style.setProperty("--scale", stage.scale);
    if (!overflows(figure) && !hasShortLastRow(stage)) break;
  }
  shrinkText(stage, figure);
}

const waitUntilDrawn = (stage) =>
  new Promise((resolve) => {
    stage.addEventListener("facefuse-drawn", resolve, { once: true });
    setTimeout(resolve, DRAW_TIMEOUT_MS);
  });

// Draw a slide's figure, or make its 3D views live again.
async function drawFigure(slide) {
  const template = slide.querySelector("template");
  if (template && !template.nextElementSibling) {
    template.after(document.importNode(template.content, true));
    const stage = slide.querySelector(".facefuse-stage");
    stage.addEventListener("facefuse-layout", () => fitFigure(stage));
    await waitUntilDrawn(stage);
  } else if (slide.matches(".present") && slide.querySelector(".facefuse-plot > img")) {
    slide.querySelector(".facefuse-reset").click();
    await waitUntilDrawn(slide.querySelector(".facefuse-stage"));
  }
}

// A browser allows 16 3D views on a page, so those that are not on screen become images.
async function freeze3dViews(slide) {
  for (const plot of slide.querySelectorAll(".js-plotly-plot")) {
    if (!plot.querySelector(".gl-container canvas") || slide.matches(".present")) continue;
    const size = { width: plot.offsetWidth, height: plot.offsetHeight };
    const src = await renderPlotImage(plot, { format: "png", scale: 1.5, ...size });
    Plotly.purge(plot);
    plot.replaceWith(Object.assign(new Image(size.width, size.height), { src }));
  }
}

// One slide is updated at a time. The slide on screen waits for at most one other.
let updateQueue = Promise.resolve();
function updateSlide(slide) {
  delete slide.dataset.ready;
  updateQueue = updateQueue
    .then(() => drawFigure(slide))
    .then(() => freeze3dViews(slide))
    .catch(console.error)
    .then(() => (slide.dataset.ready = true));
  return updateQueue;
}

async function startPresentation() {
  await Reveal.initialize({
    width: 1280,
    height: 720,
    margin: 0,
    maxScale: 8,
    center: false,
    hash: true,
    controls: false,
    slideNumber: "c/t",
    transition: "none",
    scrollActivationWidth: null,
    plugins: [RevealNotes],
  });
  updateSlide(Reveal.getCurrentSlide());
  Reveal.on("slidechanged", ({ currentSlide, previousSlide }) => {
    for (const slide of [currentSlide, previousSlide].filter(Boolean)) updateSlide(slide);
  });
}

async function initialiseDeck() {
  await MathJax.startup.defaultPageReady();
  await Promise.allSettled([...document.images].map((image) => image.decode()));
  for (const body of document.querySelectorAll(".body")) shrinkText(body, body);
  const button = Object.assign(document.createElement("button"), { className: "print" });
  if (IS_PRINT_VIEW) {
    document.body.append(Object.assign(button, { textContent: "Drawing…", disabled: true }));
  } else {
    document.getElementById("reveal-style").media = "screen";
    await startPresentation();
  }
  if (window !== top) return; // The speaker's view shows previews, which are never printed.
  for (const slide of document.querySelectorAll(".slides section")) {
    if (!slide.dataset.ready) await updateSlide(slide);
    await new Promise((resolve) => setTimeout(resolve)); // Let the keys be handled.
  }
  Object.assign(button, { textContent: "Print", disabled: false, onclick: () => print() });
  document.body.dataset.ready = true;
}

for (const figure of document.querySelectorAll(".figure")) figure.dataset.preventSwipe = true;

// A control that kept the focus would take the keys that turn the slides.
addEventListener("pointerup", ({ target }) => target.matches("input") && target.blur());
addEventListener("change", ({ target }) => target.matches("select") && target.blur());

window.MathJax = {
  options: { enableMenu: false, menuOptions: { settings: { assistiveMml: false } } },
  startup: { pageReady: initialiseDeck },
};
