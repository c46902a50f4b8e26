// The training panel: starts and stops a run, and polls its status. The polling also
// detects a lost connection for the whole page.

import { bindAction } from "../shared/actions.js";
import { buildApiUrl, getJson, onConnectionChange, pollJson, postJson } from "../shared/api.js";
import { showToast } from "../shared/dialogs.js";
import { createSvgElement, getElement, setOptions } from "../shared/dom.js";

const POLL_INTERVAL_MS = 500;
const HELP_TEXT =
  "Training uses the confirmed frames. Confirm about twenty, train, and let the model propose the rest.";

/**
 * `waitForSaves()` resolves when all edits are on disk.
 * `onProposalsChanged()` is called after the model has proposed new labels.
 */
export function initializeTrainingPanel(waitForSaves, onProposalsChanged) {
  let isRunning = false;
  let defaultModel;
  bindAction(getElement("train"), async () => {
    if (isRunning) return postJson("training/stop");
    await waitForSaves();
    const request = { kind: getElement("model-type").value, minutes: getElement("minutes").value };
    await postJson("training/start", request);
    handleStatus(await getJson("training"));
  });
  bindAction(getElement("propose"), async () => {
    showToast("Proposing…");
    await waitForSaves();
    const request = { model: getElement("model-name").value };
    showToast((await postJson("training/propose", request)).message);
    onProposalsChanged();
  });
  getElement("model-name").onchange = renderDownloadLink;

  function handleStatus(status) {
    isRunning = status.running;
    // The user's choice of model holds until a run produces a new default.
    const select = getElement("model-name");
    const selectedModel = status.model === defaultModel ? select.value : status.model;
    defaultModel = status.model;
    setOptions(select, Object.entries(status.models).map(formatModelOption), selectedModel ?? "");
    renderStatus(status);
  }
  onConnectionChange((isConnected) => {
    getElement("train").disabled = !isConnected;
    if (!isConnected) renderStatus({ running: false, failure: "Waldo is not responding." });
  });
  pollJson("training", POLL_INTERVAL_MS, handleStatus);
}

function formatModelOption([name, { stopped_early: isStopped, held_out_f1: f1 }]) {
  const details = [f1 != null && `F1 ${f1.toFixed(2)}`, isStopped && "stopped"].filter(Boolean);
  return [name, [name, ...details].join(", ")];
}

function renderDownloadLink() {
  const model = getElement("model-name").value;
  getElement("download").href = buildApiUrl("training/model", { model });
  getElement("download").firstElementChild.textContent = `Download ${model}`;
}

function renderStatus({ running, fraction = 0, status, losses = [], lines, failure, model }) {
  getElement("train").textContent = running ? "Stop, and keep the best" : "Train";
  Object.assign(getElement("training-progress"), { hidden: !running, value: fraction });
  const report = failure ?? lines?.join("\n") ?? status ?? HELP_TEXT;
  // Assigning the same text would clear the user's selection of it.
  if (getElement("report").textContent !== report) getElement("report").textContent = report;
  getElement("report").classList.toggle("error", Boolean(failure));
  getElement("model").hidden = running || !model;
  renderDownloadLink();
  renderLossChart(losses);
}

/** Plot [fraction, loss] pairs on a logarithmic y axis. */
function renderLossChart(losses) {
  const logLosses = losses.map(([, loss]) => Math.log(Math.max(loss, 1e-9)));
  const minimum = Math.min(...logLosses);
  const range = Math.max(...logLosses) - minimum || 1;
  const points = losses.map(
    ([fraction], index) => `${100 * fraction},${95 - (90 * (logLosses[index] - minimum)) / range}`,
  );
  const chart = getElement("loss-chart");
  chart.toggleAttribute("hidden", losses.length < 2);
  chart.replaceChildren(createSvgElement("polyline", { points: points.join(" ") }));
}
