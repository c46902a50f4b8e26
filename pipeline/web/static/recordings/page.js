// The recordings page: download, keep or delete the coprocessor's recordings.

import { bindAction } from "../shared/actions.js";
import { buildApiUrl, getJson, onConnectionChange, pollJson, postJson } from "../shared/api.js";
import { showDialog } from "../shared/dialogs.js";
import { createElement, formatNumber, getElement, renderIfChanged } from "../shared/dom.js";
import { createLoginPrompt, loginState } from "../shared/header.js";
import { formatRecordingSummary } from "../shared/recording_summary.js";

const POLL_INTERVAL_MS = 1000;
const CELL_CLASSES = ["", "align-left", "align-left muted", "", "", ""];
/** Rows are updated in place, since replacing a button between press and release loses the click. */
const rowsByName = new Map();

const loadRecordings = async () => showRecordings(await getJson("recordings"));

function showRecordings({ recordings, held: downloadsPaused, free_gb, quota_gb }) {
  const usedGb = recordings.reduce((sum, { size_bytes }) => sum + size_bytes, 0) / 1e9;
  getElement("disk-usage").textContent =
    `${formatNumber(usedGb, 2)} of ${quota_gb} GB used · ${formatNumber(free_gb, 1)} GB free on the disk`;
  getElement("download-warning").hidden = !downloadsPaused;
  getElement("no-recordings").hidden = recordings.length > 0;
  for (const recording of recordings) updateRow(recording, downloadsPaused);
  const names = recordings.map(({ name }) => name).reverse();
  renderIfChanged(getElement("rows"), names, () => names.map((name) => rowsByName.get(name)));
}

function updateRow(recording, downloadsPaused) {
  const { name, label, number, camera, size_bytes, summary, keep, active } = recording;
  if (!rowsByName.has(name)) {
    const cells = CELL_CLASSES.map((className) => createElement("td", { class: className }));
    const controlsCell = createElement("td", {}, createElement("div", { class: "row" }));
    rowsByName.set(name, createElement("tr", {}, cells, controlsCell));
  }
  const { cells } = rowsByName.get(name);
  const size = `${formatNumber(size_bytes / 1e6, 1)} MB`;
  const texts = [`${label} #${number} `, camera, name, ...formatRecordingSummary(summary), size];
  texts.forEach((text, index) => renderIfChanged(cells[index], text, () => [text]));
  cells[0].querySelector(".chip")?.remove();
  if (active) cells[0].append(createElement("span", { class: "chip error" }, "Recording"));
  renderIfChanged(cells[texts.length].firstChild, [keep, active, downloadsPaused], () =>
    createControls(recording, downloadsPaused),
  );
}

function createControls({ name, keep, active }, downloadsPaused) {
  const createControl = (tag, action, attributes, text = action) => {
    const key = `${action} ${name}`;
    return createElement(tag, { ...attributes, "data-key": key, "aria-label": key }, text);
  };
  const href = buildApiUrl("recordings/file", { name });
  const keepText = keep ? "Kept" : "Keep";
  return [
    !downloadsPaused && createControl("a", "Download", { class: "button", href, download: name }),
    bindAction(createControl("button", "Keep", { "aria-pressed": String(keep) }, keepText), () =>
      postJson("recordings/keep", { name, keep: !keep }).then(loadRecordings),
    ),
    bindAction(createControl("button", "Delete", { disabled: keep || active }), () =>
      deleteRecording(name),
    ),
  ].filter(Boolean);
}

function deleteRecording(name) {
  return showDialog(
    { title: `Delete ${name}?`, text: "This cannot be undone.", submitLabel: "Delete" },
    () => postJson("recordings/delete", { name }).then(loadRecordings),
  );
}

onConnectionChange(() => document.querySelectorAll("#rows .chip").forEach((chip) => chip.remove()));
getElement("pull-command").textContent =
  `waldo pull ${location.port === "5800" ? location.hostname : location.host}`;
if (loginState.allowed) pollJson("recordings", POLL_INTERVAL_MS, showRecordings);
else getElement("recordings").replaceChildren(createLoginPrompt());
