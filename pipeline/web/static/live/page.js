// The live page: one camera's images and status, updated at the rate that the server allows.

import { bindAction } from "../shared/actions.js";
import { RequestSocket, onConnectionChange, postJson } from "../shared/api.js";
import { ColorPicker } from "../shared/color_picker.js";
import { getElement, setTabs } from "../shared/dom.js";
import { FieldView } from "../shared/field_view.js";
import { requireLogin } from "../shared/header.js";
import { ImageViewer, formatTargetLabel } from "../shared/viewer.js";
import { plotLatency } from "./latency_plot.js";
import { applyPickedColor, focusCameraSetting, syncSettings } from "./settings_panel.js";
import { clearStatus, showAlerts, showStatusChips, showTargets } from "./status.js";

const frameViewer = new ImageViewer(getElement("picture"), "The camera's image");
const mapViewer = new ImageViewer(getElement("map"), "The detector's feature map");
const fieldView = new FieldView(getElement("field"));
const colorPicker = new ColorPicker(frameViewer, requireLogin(applyPickedColor));
let camera = new URLSearchParams(location.search).get("camera");
/** The concurrent pipeline that the page shows and edits, or null for the selected one. */
let pipeline = null;

const socket = new RequestSocket("live", () => ({ camera, pipeline }), handleResponse);
socket.requestUpdate();
// These controls select a pipeline on the camera, which the page then shows.
getElement("pipelines")?.addEventListener("change", () => (pipeline = null));
for (const id of ["add", "copy"]) getElement(id)?.addEventListener("click", () => (pipeline = null));
onConnectionChange((isConnected) => clearView(isConnected ? "" : "Waldo is offline"));

/** Remove everything that claims to be live, and show `reason` instead. */
function clearView(reason) {
  for (const viewer of [frameViewer, mapViewer]) viewer.showPlaceholder(reason);
  for (const id of ["mode", "active-pipeline"]) getElement(id).textContent = "";
  for (const id of ["record", "driver-mode"]) {
    Object.assign(getElement(id), { ariaPressed: false, disabled: true });
  }
  getElement("record").textContent = "Record";
  getElement("running-pipelines").hidden = true;
  plotLatency({ worst_ms: [] });
  fieldView.clearPoses(reason || "connecting");
  showMissingSetting(null);
  clearStatus(reason);
}

async function handleResponse(response) {
  socket.requestUpdate();
  if (response.error) return clearView(response.error);
  const { view } = response;
  await showImages(view);
  setTabs(getElement("cameras"), response.cameras, view.camera, selectCamera);
  showRunningPipelines(view);
  getElement("active-pipeline").textContent = `${view.pipeline.name} · ${view.pipeline.detector}`;
  getElement("stream").href = `http://${location.hostname}:${view.stream_port}/`;
  updateToggle("driver-mode", view.driver_mode, (on) =>
    postJson("driver-mode", { camera: view.camera, on }),
  );
  updateToggle("record", response.record_requested, (on) => postJson("record", { on }));
  getElement("record").textContent = response.record_requested ? "Stop" : "Record";
  fieldView.showState(view);
  showTargets(view);
  showMissingSetting(view.missing_setting);
  showStatusChips(response);
  showAlerts(response.problems);
  plotLatency(view.latency);
  syncSettings(view.camera, view.pipeline.index, response.revision, view.is_selected);
}

function showRunningPipelines({ running, mode, dropped, pipeline: shown }) {
  const tabs = Object.assign(getElement("running-pipelines"), { hidden: running.length < 2 });
  const names = running.map(({ name }) => name);
  setTabs(tabs, names, shown.name, (name) => (pipeline = name === names[0] ? null : name));
  const rates = tabs.hidden ? [] : running.map(({ name, fps }) => `${name} ${fps} fps`);
  const errors = dropped ? [`${dropped} bad frames dropped`] : [];
  getElement("mode").textContent = [mode, ...rates, ...errors].join(" · ");
}

async function showImages(view) {
  colorPicker.enabled = view.pipeline.picks_color;
  getElement("pick-hint").hidden = !view.pipeline.picks_color;
  if (view.map) await mapViewer.showImage(view.map);
  else if (view.driver_mode) mapViewer.showPlaceholder("Driver mode: nothing is detected");
  else mapViewer.showPlaceholder("The detector is not running");
  if (!view.picture) return frameViewer.showPlaceholder("No camera");
  await frameViewer.showImage(view.picture, view.width, view.height);
  frameViewer.drawShapes(
    frameViewer.createGuideShapes(view.pipeline),
    frameViewer.createTargetShapes(view.other_targets, "concurrent", formatTargetLabel),
    frameViewer.createTargetShapes(view.targets, "target", formatTargetLabel),
    colorPicker.createCursorShapes(),
  );
}

/** Offer the setting without which the angles or the positions are unknown. */
function showMissingSetting(setting) {
  const button = getElement("missing-setting");
  button.hidden = !setting;
  if (!setting || button.title === setting.message) return;
  Object.assign(button, { textContent: setting.action, title: setting.message });
  button.onclick = requireLogin(() => focusCameraSetting(setting.key));
}

function updateToggle(id, pressed, onToggle) {
  const button = Object.assign(getElement(id), { ariaPressed: pressed, disabled: false });
  bindAction(
    button,
    requireLogin(() => onToggle(!pressed)),
  );
}

function selectCamera(name) {
  [camera, pipeline] = [name, null];
  history.replaceState(null, "", `?${new URLSearchParams({ camera })}`);
}
