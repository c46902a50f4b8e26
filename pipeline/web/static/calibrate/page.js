// The calibration page: a camera's picture, with the coverage and result of the run in progress.

import { bindAction } from "../shared/actions.js";
import { RequestSocket, buildApiUrl, onConnectionChange, postJson } from "../shared/api.js";
import { showToast } from "../shared/dialogs.js";
import {
  createElement,
  createSvgElement,
  formatCount,
  getElement,
  renderIfChanged,
  setTabs,
} from "../shared/dom.js";
import { createLoginPrompt, loginState } from "../shared/header.js";
import { createMountReport } from "../shared/mount_report.js";
import { ImageViewer } from "../shared/viewer.js";

const GRID_SIDE = 3;
const MAX_SHADED_VIEW_COUNT = 3;

const viewer = new ImageViewer(getElement("picture"), "The camera's image");
const board = getElement("board");
let camera = new URLSearchParams(location.search).get("camera");

const getBoardOptions = () => ({
  kind: getElement("kind").value,
  squares: getElement("squares").value,
});

if (loginState.allowed) initializePage();
else document.querySelector("main").replaceChildren(createLoginPrompt());

function initializePage() {
  const handleStatus = (status) => {
    socket.requestUpdate();
    return status.error ? viewer.showPlaceholder(status.error) : showStatus(status);
  };
  const socket = new RequestSocket("calibrate/status", () => ({ camera }), handleStatus);
  socket.requestUpdate();
  onConnectionChange((isConnected) => isConnected || showStatus({ cameras: [], camera }));

  bindAction(getElement("start-lens"), () =>
    postJson("calibrate/lens", { camera, ...getBoardOptions() }),
  );
  bindAction(getElement("start-mount"), () => postJson("calibrate/mount", { camera }));
  bindAction(getElement("stop"), () => postJson("calibrate/stop"));
  bindAction(getElement("apply"), async () =>
    showToast((await postJson("calibrate/apply", { camera })).message),
  );
  getElement("print-board").onclick = ({ target }) => {
    target.href = buildApiUrl("calibrate/board", { ...getBoardOptions(), page: 1 });
  };
  getElement("print-board").href = "#";
  getElement("show-board").onclick = () => {
    board.querySelector("img").src = buildApiUrl("calibrate/board", getBoardOptions());
    board.hidden = false;
    board.requestFullscreen();
  };
  board.onclick = () => (document.fullscreenElement ? document.exitFullscreen() : hideBoard());
  document.onfullscreenchange = () => document.fullscreenElement || hideBoard();
}

function hideBoard() {
  board.hidden = true;
}

async function showStatus(status) {
  camera = status.camera;
  setTabs(getElement("cameras"), status.cameras, camera, (name) => (camera = name));
  getElement("instruction").textContent = status.instruction ?? "";
  board.querySelector("p").textContent = status.instruction ?? "Click to close.";
  getElement("result-card").hidden = !status.mode;
  getElement("apply").disabled = !status.can_apply;
  getElement("lens-card").hidden = status.mode === "mount";
  getElement("mount-card").hidden = status.mode === "lens";
  // Starting again would discard the views, so that takes an explicit Discard.
  getElement("start-lens").disabled = getElement("start-mount").disabled = Boolean(status.mode);
  const { lens, mount } = status;
  renderIfChanged(getElement("result"), [lens?.view_count, lens?.summary, mount], () =>
    mount ? createMountReport(mount) : createLensReport(lens),
  );
  if (!status.picture) return viewer.showPlaceholder("No camera");
  await viewer.showImage(status.picture);
  viewer.drawShapes(lens ? createCoverageShapes(lens) : []);
}

function createLensReport(lens) {
  if (!lens) return [];
  const lines = lens.summary.length ? lens.summary : [formatCount(lens.view_count, "view")];
  return lines.map((line) => createElement("p", {}, line));
}

function createCoverageShapes({ cell_view_counts, target_cell, points }) {
  const [width, height] = [viewer.width / GRID_SIDE, viewer.height / GRID_SIDE];
  const createCell = (index, attributes) => {
    const [x, y] = [(index % GRID_SIDE) * width, Math.floor(index / GRID_SIDE) * height];
    return createSvgElement("rect", { x, y, width, height, ...attributes });
  };
  const cells = cell_view_counts.map((count, index) =>
    createCell(index, {
      class: "coverage-cell",
      "fill-opacity": 0.05 * Math.min(count, MAX_SHADED_VIEW_COUNT),
    }),
  );
  const corners = points.map(([x, y]) =>
    createSvgElement("circle", {
      class: "board-corner",
      cx: x * viewer.width,
      cy: y * viewer.height,
      r: 4 * viewer.framePxPerScreenPx,
    }),
  );
  const target = target_cell == null ? [] : [createCell(target_cell, { class: "target-cell" })];
  return [...cells, ...target, ...corners];
}
