// A fitted mount's old and new values, for the calibration and review pages.

import { createElement, formatCount, formatNumber } from "./dom.js";

export function createMountReport({ values, frame_count, view_count }) {
  const createRow = (tag, texts) =>
    createElement("tr", {}, ...texts.map((text) => createElement(tag, {}, text)));
  const rows = values.map(({ key, old, new: fitted, std }) => {
    const digits = key.endsWith("_m") ? 3 : 2;
    const result =
      fitted == null ? "not determined" : `${fitted.toFixed(digits)} ± ${std.toFixed(digits)}`;
    return createRow("td", [key, formatNumber(old, digits), result]);
  });
  const source = `${formatCount(frame_count, "frame")} from ${formatCount(view_count, "position")}`;
  return [
    createElement("table", {}, createRow("th", ["Setting", "Old", "New"]), rows),
    createElement("p", { class: "muted" }, source),
  ];
}
