// The live page's target table, status chips and alerts.

import {
  createElement,
  formatCount,
  formatNumber,
  getElement,
  renderIfChanged,
} from "../shared/dom.js";

const MAX_ROW_COUNT = 24;
const COLUMNS = [
  [
    "Target",
    ({ tag_id, label, track_id }) => (tag_id == null ? `${label} #${track_id}` : `tag ${tag_id}`),
  ],
  ["Score", (target) => formatNumber(target.score, 2)],
  ["x px", (target) => formatNumber(target.x, 0)],
  ["y px", (target) => formatNumber(target.y, 0)],
  ["Size", (target) => formatNumber(Math.max(target.width, target.height), 0)],
  ["Left °", (target) => formatNumber(target.yaw_left_deg, 1)],
  ["Up °", (target) => formatNumber(target.pitch_up_deg, 1)],
  ["x m", (target) => formatNumber(target.x_m, 2)],
  ["y m", (target) => formatNumber(target.y_m, 2)],
];

const table = getElement("targets");
const headerCells = COLUMNS.map(([title]) => createElement("th", {}, title));
table.createTHead().append(createElement("tr", {}, headerCells));
const tableBody = table.createTBody();

function createTargetRow(target) {
  const cells = COLUMNS.map(([, formatCell]) => createElement("td", {}, formatCell(target)));
  return createElement("tr", {}, cells);
}

export function showTargets({ targets, count }) {
  tableBody.replaceChildren(...targets.slice(0, MAX_ROW_COUNT).map(createTargetRow));
  getElement("target-count").textContent = formatCount(count, "target");
}

export function showStatusChips({ link, match, recording, free_gb, temperature_c, hot }) {
  const chips = [
    recording && ["error", "Recording"],
    link
      ? ["success", match.enabled ? "Robot enabled" : "Robot connected"]
      : ["warning", "No robot"],
    match.on_field && ["", "On the field"],
    free_gb == null ? ["warning", "No disk"] : ["", `${formatNumber(free_gb, 1)} GB free`],
    temperature_c != null && [hot ? "warning" : "", `${formatNumber(temperature_c, 0)} °C`],
  ].filter(Boolean);
  renderChips(chips);
}

/** Remove the status, which is unknown for `reason`. */
export function clearStatus(reason) {
  tableBody.replaceChildren();
  getElement("target-count").textContent = "";
  renderChips(reason ? [["error", reason]] : []);
  showAlerts([{ level: "error", message: reason }]);
}

function renderChips(chips) {
  renderIfChanged(getElement("chips"), chips, () =>
    chips.map(([className, text]) => createElement("span", { class: `chip ${className}` }, text)),
  );
}

export function showAlerts(alerts) {
  const rows = alerts.length ? alerts : [{ level: "muted", message: "No problems" }];
  renderIfChanged(getElement("alerts"), rows, () =>
    rows.map(({ level, message }) => createElement("p", { class: level }, message)),
  );
}
