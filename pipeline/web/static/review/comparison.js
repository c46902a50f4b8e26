// Runs the candidate over the whole recording in batches, and restarts when the candidate changes.

import { postJson } from "../shared/api.js";
import { formatCount, getElement } from "../shared/dom.js";

const DEBOUNCE_MS = 250;

export class Comparison {
  /** Incremented by each cancellation. A run stops when the value it started with is stale. */
  #generation = 0;

  constructor(timeline) {
    this.timeline = timeline;
  }

  cancelRun() {
    this.timeline.showComparison([], new Set());
    getElement("totals").textContent = "";
    this.#generation++;
  }

  async startRun(recordingName, candidate) {
    this.cancelRun();
    const generation = this.#generation;
    const targetCounts = [];
    const changedBins = new Set();
    const totals = { frames: 0, gained: 0, lost: 0, moved: 0, inexact: 0, poses: 0 };
    await new Promise((resolve) => setTimeout(resolve, DEBOUNCE_MS));
    let startS = 0;
    while (startS !== null && generation === this.#generation) {
      const request = { name: recordingName, trial: candidate, start_s: startS };
      const batch = await postJson("review/compare", request);
      if (generation !== this.#generation) return;
      for (const bin in batch.counts)
        targetCounts[bin] = Math.max(targetCounts[bin] ?? 0, batch.counts[bin]);
      for (const bin of batch.changed) changedBins.add(bin);
      for (const key in batch.totals) totals[key] += batch.totals[key];
      startS = batch.next_s;
      this.timeline.showComparison(targetCounts, changedBins);
      const scope = `${startS === null ? "All" : "First"} ${formatCount(totals.frames, "frame")}`;
      const caveat = totals.inexact ? ", partly as they were compressed after detection" : "";
      const summary = changedBins.size ? formatDifference(totals) + caveat : "same as recorded";
      getElement("totals").textContent = `${scope}: ${summary}`;
    }
  }
}

export const formatDifference = ({ gained, lost, moved, poses }) =>
  `${gained} gained, ${lost} lost, ${moved} moved` +
  (poses ? `, ${formatCount(poses, "pose")} changed` : "");
