// The plot of capture-to-result latency.

import { createSvgElement, formatNumber, getElement } from "../shared/dom.js";

const LEFT_MARGIN_PX = 40;
const AXIS_LIMITS_MS = [2, 4, 10, 20, 40, 100, 200, 400, 1000];

/** `worst_ms` holds each time bin's maximum latency, oldest first, or null for an empty bin. */
export function plotLatency({ worst_ms, median_ms, p99_ms }) {
  const plot = getElement("latency");
  const { width, height } = plot.getBoundingClientRect();
  const limitMs =
    AXIS_LIMITS_MS.find((limit) => limit >= Math.max(...worst_ms)) ?? AXIS_LIMITS_MS.at(-1);
  const scaleX = (index) =>
    LEFT_MARGIN_PX + ((width - LEFT_MARGIN_PX) * index) / (worst_ms.length - 1);
  const scaleY = (ms) => 6 + (height - 12) * (1 - Math.min(1, ms / limitMs));
  const gridLines = [0, limitMs / 2, limitMs].flatMap((ms) => [
    createSvgElement("line", { x1: LEFT_MARGIN_PX, x2: width, y1: scaleY(ms), y2: scaleY(ms) }),
    createSvgElement("text", { x: 0, y: scaleY(ms) + 3 }, `${ms} ms`),
  ]);
  const points = worst_ms.map((ms, index) => (ms == null ? "" : `${scaleX(index)},${scaleY(ms)}`));
  plot.replaceChildren(...gridLines, createSvgElement("polyline", { points: points.join(" ") }));
  getElement("latency-summary").textContent =
    median_ms == null
      ? ""
      : `median ${formatNumber(median_ms, 1)} ms · 99% within ${formatNumber(p99_ms, 1)} ms`;
}
