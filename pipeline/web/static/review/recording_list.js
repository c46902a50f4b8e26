// The list of recordings.

import { getJson } from "../shared/api.js";
import { createElement, formatNumber, getElement } from "../shared/dom.js";
import { formatRecordingSummary } from "../shared/recording_summary.js";

const FILE_NAME_PATTERN = /^(.*\/)?(\d+)_([\w-]+?)_([\w-]+)_[0-9a-f]{4}\.mcap$/;

export class RecordingList {
  #buttons = new Map();

  constructor(recordings, onSelect) {
    const titles = recordings.map(({ name }) => formatTitle(name));
    for (const [index, { name }] of recordings.entries()) {
      const isUnique = titles.indexOf(titles[index]) === titles.lastIndexOf(titles[index]);
      const button = createElement(
        "button",
        { "data-key": name, title: name, onclick: () => onSelect(name) },
        createElement("b", { class: "truncate" }, isUnique ? titles[index] : name),
        createElement("span", { class: "muted truncate" }),
        createElement("span", { class: "muted truncate" }),
      );
      this.#buttons.set(name, button);
    }
    getElement("recordings").replaceChildren(...this.#buttons.values());
    this.#showDetails(recordings);
  }

  markSelected(selectedName) {
    for (const [name, button] of this.#buttons) button.ariaPressed = name === selectedName;
  }

  /** The server reads only some of the files per request, so this repeats until it has all. */
  async #showDetails(recordings) {
    for (const { name, size_bytes: sizeBytes, summary } of recordings) {
      if (!this.#buttons.has(name)) continue;
      const [, details, time] = this.#buttons.get(name).children;
      const [startTime, length] = formatRecordingSummary(summary);
      const camera = name.match(FILE_NAME_PATTERN)?.[4];
      const size = `${formatNumber(sizeBytes / 1e6, 0)} MB`;
      details.textContent = [camera, length, size].filter(Boolean).join(" · ");
      time.textContent = summary && summary.duration_s === null ? "Unreadable" : startTime;
    }
    if (recordings.some(({ summary }) => !summary)) {
      this.#showDetails((await getJson("review")).recordings);
    }
  }
}

function formatTitle(name) {
  const [, directory = "", number, match] = name.match(FILE_NAME_PATTERN) ?? [];
  return number ? `${directory}${match} #${Number(number)}` : name;
}
