// The timeline: match phases, marks, and the target counts of the recording and of the candidate.

import { clamp, createElement, createSvgElement } from "../shared/dom.js";

export class Timeline {
  /** The response of `review/timeline`. */
  #summary = null;
  /** The candidate's maximum target count in each bin. It is sparse until all are compared. */
  #candidateCounts = [];
  #changedBins = new Set();
  #playhead = createElement("div", { class: "playhead" });

  constructor(element, onSeek) {
    this.element = element;
    const seekToPointer = ({ clientX }) => {
      const { left, width } = element.getBoundingClientRect();
      if (this.#summary) onSeek(clamp((clientX - left) / width, 0, 1) * this.#summary.duration_s);
    };
    element.onpointerdown = (event) => {
      element.setPointerCapture(event.pointerId);
      seekToPointer(event);
    };
    element.onpointermove = (event) =>
      element.hasPointerCapture(event.pointerId) && seekToPointer(event);
  }

  showSummary(summary) {
    this.#summary = summary;
    this.element.setAttribute("aria-valuemax", summary?.duration_s ?? 0);
    this.#renderTimeline();
  }

  showComparison(candidateCounts, changedBins) {
    this.#candidateCounts = candidateCounts;
    this.#changedBins = changedBins;
    this.#renderTimeline();
  }

  movePlayhead(timeS) {
    this.#playhead.style.left = this.#formatPercent(timeS);
    this.element.setAttribute("aria-valuenow", timeS.toFixed(2));
  }

  /** Return a time in the first bin of the next run of changed bins, wrapping at the end. */
  findNextChange(timeS) {
    if (!this.#summary || !this.#changedBins.size) return timeS;
    const binDurationS = this.#summary.duration_s / this.#summary.counts.length;
    const comparedBins = Object.keys(this.#candidateCounts).map(Number);
    const startBins = comparedBins.filter(
      (bin, index) => this.#changedBins.has(bin) && !this.#changedBins.has(comparedBins[index - 1]),
    );
    const binEndsS = startBins.map((bin) => (bin + 0.999) * binDurationS);
    return binEndsS.find((endS) => endS > timeS) ?? binEndsS[0];
  }

  #formatPercent(timeS) {
    return `${(100 * timeS) / (this.#summary?.duration_s || Infinity)}%`;
  }

  #renderTimeline() {
    if (!this.#summary) return this.element.replaceChildren();
    const { phases, marks, duration_s: durationS } = this.#summary;
    const positionElement = (element, startS, endS) => {
      element.style.left = this.#formatPercent(startS);
      if (endS !== undefined) element.style.width = this.#formatPercent(endS - startS);
      return element;
    };
    this.element.replaceChildren(
      ...phases.map(([startS, phase], index) =>
        positionElement(
          createElement("div", { class: "phase", "data-phase": phase }, phase),
          startS,
          phases[index + 1]?.[0] ?? durationS,
        ),
      ),
      this.#createChart(),
      ...marks.map(([timeS, text]) =>
        positionElement(createElement("div", { class: "mark truncate", title: text }, text), timeS),
      ),
      this.#playhead,
    );
  }

  #createChart() {
    const recordedCounts = this.#summary.counts;
    const binCount = recordedCounts.length;
    const maxCount = Math.max(1, ...recordedCounts, ...this.#candidateCounts.flat());
    const listFilledBins = (counts) =>
      counts.flatMap((count, bin) => (count == null ? [] : [[bin, count]]));
    const buildStepPath = (counts) =>
      listFilledBins(counts)
        .map(
          ([bin, count], index) =>
            `${index ? "H" : `M${bin} 92H`}${bin}V${92 - (84 * count) / maxCount}`,
        )
        .join("");
    // A short recording has fewer frames than the timeline has bins.
    const barWidth = Math.ceil(binCount / Math.max(1, listFilledBins(recordedCounts).length));
    const changeBars = [...this.#changedBins].map((bin) => `M${bin} 94h${barWidth}v6H${bin}z`);
    const recordedPath = `${buildStepPath(recordedCounts)}H${binCount}V92z`;
    return createSvgElement(
      "svg",
      { viewBox: `0 0 ${binCount} 100`, preserveAspectRatio: "none" },
      createSvgElement("path", { class: "recorded", d: recordedPath }),
      createSvgElement("path", { class: "candidate", d: buildStepPath(this.#candidateCounts) }),
      createSvgElement("path", { class: "changed", d: changeBars.join("") }),
    );
  }
}
