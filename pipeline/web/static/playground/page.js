// The kernel playground. The server computes every value that it shows.

import { bindAction } from "../shared/actions.js";
import { ApiError, RequestSocket, getJson, postJson } from "../shared/api.js";
import {
  addShortcutHandler,
  clamp,
  createSvgElement,
  getArrowDirection,
  getElement,
  setOptions,
  setTabs,
} from "../shared/dom.js";
import { requireLogin } from "../shared/header.js";
import { ImageViewer } from "../shared/viewer.js";
import { formatCompact, showCalculation } from "./calculation.js";
import { KernelEditor } from "./kernel_editor.js";

const OPERATION_DESCRIPTIONS = {
  Correlation:
    "Each weight multiplies the pixel under it. Waldo's detectors and neural networks work this way.",
  Convolution: "The kernel is first rotated by 180°. For a symmetric kernel, that changes nothing.",
};

const inputViewer = new ImageViewer(getElement("input"), "The gray image");
const outputViewer = new ImageViewer(getElement("output"), "The kernel's feature map");
const viewers = [inputViewer, outputViewer];
const { cameras, kernels } = await getJson("kernels");
/** The centre of the kernel window, as fractions of the image size. */
let position = [0.5, 0.5];
let [pinned, paused, convolution] = [false, false, false];

const socket = new RequestSocket("playground", buildRequest, handleResponse);
const editor = new KernelEditor(kernels, () => socket.requestUpdate());

function buildRequest() {
  const [camera, size_px] = [getElement("cameras").value, Number(getElement("size").value)];
  return { camera, size_px, kernel: editor.kernel, convolution, paused, place: position };
}

async function handleResponse(response) {
  if (!paused || response.error) socket.requestUpdate();
  if (response.error) return viewers.forEach((viewer) => viewer.showPlaceholder(response.error));
  const { width, height, column, row, limit } = response;
  await Promise.all([
    inputViewer.showImage(response.image, width, height),
    outputViewer.showImage(response.map, width, height),
  ]);
  const createGuideLines = () =>
    createSvgElement("path", {
      class: "guide-lines",
      d: `M0 ${row + 0.5}H${width}M${column + 0.5} 0V${height}`,
    });
  const createWindow = (radius) =>
    createSvgElement("rect", {
      class: "kernel-window",
      x: column - radius,
      y: row - radius,
      width: 2 * radius + 1,
      height: 2 * radius + 1,
    });
  inputViewer.drawShapes(createGuideLines(), createWindow(1));
  outputViewer.drawShapes(createGuideLines(), createWindow(0));
  getElement("scale-min").textContent = formatCompact(-limit);
  getElement("scale-max").textContent = formatCompact(limit);
  showCalculation(response, convolution);
}

function selectOperation(name) {
  convolution = name === "Convolution";
  setTabs(getElement("operations"), Object.keys(OPERATION_DESCRIPTIONS), name, selectOperation);
  getElement("operation-description").textContent = OPERATION_DESCRIPTIONS[name];
  socket.requestUpdate();
}

function moveWindow(newPosition) {
  position = newPosition;
  socket.requestUpdate();
}

async function createPipeline() {
  // `editor.kernel` is the last valid kernel, which is not the one on display.
  if (editor.inputs.some((input) => input.ariaInvalid === "true")) {
    throw new ApiError({ error: "Correct the marked weights first." });
  }
  const { camera, kernel } = buildRequest();
  await postJson("pipelines/kernel", { camera, kernel, convolution, name: editor.name });
  location.assign(`/?${new URLSearchParams({ camera })}`);
  // The button stays busy until the live page has replaced this one.
  await new Promise((resolve) => addEventListener("pagehide", resolve, { once: true }));
}

function togglePause() {
  paused = !paused;
  getElement("pause").setAttribute("aria-pressed", paused);
  socket.requestUpdate();
}

for (const viewer of viewers) {
  viewer.stage.tabIndex = 0;
  viewer.stage.onpointermove = (event) => pinned || moveWindow(viewer.getPointerPosition(event));
  viewer.stage.onclick = (event) => {
    pinned = !pinned;
    moveWindow(viewer.getPointerPosition(event));
  };
}

addShortcutHandler((event) => {
  const direction = getArrowDirection(event);
  const stepCoordinate = (sizePx, axis) => {
    const pixel = Math.floor(position[axis] * sizePx) + direction[axis] * (event.shiftKey ? 10 : 1);
    return (clamp(pixel, 1, sizePx - 2) + 0.5) / sizePx;
  };
  if (direction) moveWindow([inputViewer.width, inputViewer.height].map(stepCoordinate));
  if (event.key === " ") togglePause();
  return direction || event.key === " ";
});

getElement("pause").onclick = togglePause;
getElement("size").onchange = getElement("cameras").onchange = () => socket.requestUpdate();
bindAction(getElement("create-pipeline"), requireLogin(createPipeline));
setOptions(
  getElement("cameras"),
  cameras.map((name) => [name, name]),
);
selectOperation("Correlation");
