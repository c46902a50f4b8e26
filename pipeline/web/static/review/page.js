// The review page: plays one recording, and compares its targets with the candidate's.

import { bindAction } from "../shared/actions.js";
import { RequestSocket, getJson, postJson } from "../shared/api.js";
import { ColorPicker } from "../shared/color_picker.js";
import { showToast } from "../shared/dialogs.js";
import { addShortcutHandler, clamp, formatNumber, getElement, setOptions } from "../shared/dom.js";
import { FieldView } from "../shared/field_view.js";
import { ImageViewer, formatTargetLabel } from "../shared/viewer.js";
import { CandidatePanel } from "./candidate.js";
import { Comparison, formatDifference } from "./comparison.js";
import { showSaveDialog, showSendDialog } from "./config_export.js";
import { RecordingList } from "./recording_list.js";
import { Timeline } from "./timeline.js";

// A detector's first frame can include JIT compilation.
const FRAME_TIMEOUT_MS = 120000;
const { recordings, config: configPath } = await getJson("review");
const viewer = new ImageViewer(getElement("viewer"), "The recorded frame");
const fieldView = new FieldView(getElement("field"));
const recordingList = new RecordingList(recordings, openRecording);
/** The selected recording. `recordingName` is null until it has opened. */
let selectedName;
let recordingName = null;
let timeS = 0;
let durationS = 0;
/** 1 or -1 to request the next or the previous frame, and otherwise 0. */
let frameStep = 0;
let showsFeatureMap = false;
/** During playback: a wall clock time and the corresponding time in the recording. */
let playbackOrigin = null;

const socket = new RequestSocket("review/frames", buildFrameRequest, renderFrame, FRAME_TIMEOUT_MS);
const requestFrame = () => recordingName && socket.requestUpdate();
const timeline = new Timeline(getElement("timeline"), seekTo);
const comparison = new Comparison(timeline);
const panel = new CandidatePanel(() => {
  requestFrame();
  if (recordingName) comparison.startRun(recordingName, panel.candidate);
});
const colorPicker = new ColorPicker(viewer, (pick) => panel.pickColor(pick, timeS), requestFrame);

const describeCurrentFrame = () => ({ name: recordingName, time_s: timeS, trial: panel.candidate });

function buildFrameRequest() {
  if (playbackOrigin) {
    const elapsedS = (performance.now() - playbackOrigin.wallTimeMs) / 1000;
    timeS = playbackOrigin.timeS + elapsedS * getElement("speed").value;
  }
  if (timeS >= durationS) setPlaying(false);
  timeS = clamp(timeS, 0, durationS);
  const request = { ...describeCurrentFrame(), step: frameStep, with_map: showsFeatureMap };
  frameStep = 0;
  return request;
}

async function renderFrame(response, request) {
  if (playbackOrigin) requestAnimationFrame(requestFrame);
  if (request.name !== recordingName) return;
  if (response.error) fieldView.clearPoses("the frame could not be processed");
  if (response.error) return viewer.showPlaceholder(response.error);
  if (request.step && request.time_s === timeS) timeS = response.time_s;
  await viewer.showImage(response.map ?? response.picture, response.width, response.height);
  const { recorded, targets = [], guides, difference } = response;
  colorPicker.enabled = Boolean(guides?.picks_color) && !response.map;
  viewer.drawShapes(
    guides ? viewer.createGuideShapes(guides) : [],
    viewer.createTargetShapes(response.other_targets, "concurrent", formatTargetLabel),
    viewer.createTargetShapes(targets, "target", formatTargetLabel),
    viewer.createTargetShapes(recorded, "recorded"),
    colorPicker.createCursorShapes(),
  );
  fieldView.showState(response);
  getElement("recorded-count").textContent = `Recorded: ${recorded.length}`;
  getElement("candidate-count").textContent = `New: ${guides ? targets.length : "–"}`;
  getElement("difference").textContent = guides
    ? `${formatDifference(difference)} in this frame`
    : `This frame ran pipeline ${response.pipeline}`;
  getElement("clock").textContent =
    `${formatNumber(response.time_s, 2)} of ${formatNumber(durationS, 1)} s`;
  getElement("phase").textContent = response.phase;
  timeline.movePlayhead(timeS);
}

function seekTo(newTimeS) {
  timeS = clamp(newTimeS, 0, durationS);
  if (playbackOrigin) setPlaying(true);
  timeline.movePlayhead(timeS);
  requestFrame();
}

function setPlaying(isPlaying) {
  if (isPlaying && !playbackOrigin && timeS >= durationS) timeS = 0;
  playbackOrigin = isPlaying ? { wallTimeMs: performance.now(), timeS } : null;
  getElement("play").textContent = isPlaying ? "Pause" : "Play";
  if (isPlaying) requestFrame();
}

function stepFrame(direction) {
  setPlaying(false);
  frameStep = direction;
  requestFrame();
}

function toggleFeatureMap() {
  showsFeatureMap = !showsFeatureMap;
  getElement("show-map").setAttribute("aria-pressed", showsFeatureMap);
  requestFrame();
}

async function sendFrameToLabelling() {
  if (recordingName) showToast((await postJson("review/label", describeCurrentFrame())).message);
}

async function openRecording(name) {
  setPlaying(false);
  [sessionStorage.recording, selectedName, recordingName] = [name, name, null];
  recordingList.markSelected(name);
  comparison.cancelRun();
  timeline.showSummary(null);
  setOptions(getElement("pipelines"), []);
  for (const id of ["difference", "clock", "phase"]) getElement(id).textContent = "";
  viewer.showPlaceholder("Opening…");
  try {
    const { duration_s } = await panel.loadCandidate(name, 0);
    // Another recording may have been selected during either request.
    if (selectedName !== name) return;
    [recordingName, timeS, durationS] = [name, 0, duration_s];
    panel.onChange();
    const summary = await getJson("review/timeline", { name });
    if (recordingName !== name) return;
    timeline.showSummary(summary);
    let isConcurrent = false;
    await panel.showPipelines(summary.pipelines, (pipelineName, lastFrameTimeS) => {
      const wasConcurrent = isConcurrent;
      isConcurrent = Object.hasOwn(summary.concurrent_counts, pipelineName);
      const counts = isConcurrent ? summary.concurrent_counts[pipelineName] : summary.counts;
      timeline.showSummary({ ...summary, counts });
      // A concurrent pipeline ran on the frame that is already shown.
      seekTo(isConcurrent || wasConcurrent ? timeS : lastFrameTimeS);
    });
  } catch (error) {
    if (selectedName === name) viewer.showPlaceholder(error.message);
  }
}

const togglePlayback = () => setPlaying(!playbackOrigin);
const seekToNextChange = () => seekTo(timeline.findNextChange(timeS));
const KEY_ACTIONS = {
  " ": togglePlayback,
  ArrowLeft: ({ shiftKey }) => (shiftKey ? seekTo(timeS - 1) : stepFrame(-1)),
  ArrowRight: ({ shiftKey }) => (shiftKey ? seekTo(timeS + 1) : stepFrame(1)),
  Home: () => seekTo(0),
  End: () => seekTo(durationS),
  f: toggleFeatureMap,
  n: seekToNextChange,
  l: ({ repeat }) => repeat || sendFrameToLabelling(),
};
addShortcutHandler((event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return false;
  const action = KEY_ACTIONS[event.key] ?? KEY_ACTIONS[event.key.toLowerCase()];
  action?.(event);
  return Boolean(action);
});
bindAction(getElement("label"), sendFrameToLabelling);
bindAction(getElement("save"), () => recordingName && showSaveDialog(panel.candidate, configPath));
bindAction(getElement("send"), () => recordingName && showSendDialog(panel.candidate));
getElement("play").onclick = togglePlayback;
getElement("previous-frame").onclick = () => stepFrame(-1);
getElement("next-frame").onclick = () => stepFrame(1);
getElement("speed").onchange = () => playbackOrigin && setPlaying(true);
getElement("show-map").onclick = toggleFeatureMap;
getElement("next-change").onclick = seekToNextChange;
const initial = recordings.find(({ name }) => name === sessionStorage.recording) ?? recordings[0];
if (initial) openRecording(initial.name);
