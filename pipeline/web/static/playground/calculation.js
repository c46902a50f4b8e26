// The calculation of one feature map pixel: the 3x3 pixels, weights and products, and their sum.

import { createElement, getElement } from "../shared/dom.js";

export const formatCompact = (value) => String(Number(value.toFixed(Math.abs(value) < 1 ? 4 : 2)));

export function showCalculation(
  { column, row, pixels, weights, products, sum, limit },
  isConvolution,
) {
  getElement("window-position").textContent = `Under the window at x ${column}, y ${row}`;
  getElement("applied-weights-caption").textContent = isConvolution
    ? "nine weights, rotated"
    : "nine weights";
  renderMatrix("pixels", pixels, applyGrayLevel);
  renderMatrix("applied-weights", weights, applySignedColor);
  renderMatrix("products", products, applySignedColor);
  getElement("sum").textContent = formatCompact(sum);
  applySignedColor(getElement("sum"), sum, limit);
}

function renderMatrix(id, rows, styleCell) {
  const values = rows.flat();
  const maxMagnitude = Math.max(...values.map(Math.abs));
  const cells = values.map((value) => createElement("span", {}, formatCompact(value)));
  cells.forEach((cell, index) => styleCell(cell, values[index], maxMagnitude));
  getElement(id).replaceChildren(...cells);
}

function applyGrayLevel(cell, level) {
  cell.style.background = `rgb(${level} ${level} ${level})`;
  cell.style.color = level > 118 ? "#000" : "#fff";
}

/** Orange for positive and blue for negative, as in the feature map. */
function applySignedColor(cell, value, maxMagnitude) {
  const percent = maxMagnitude ? 70 * Math.min(1, Math.abs(value) / maxMagnitude) : 0;
  const color = value > 0 ? "#d76419" : "#1e64c8";
  cell.style.background = `color-mix(in srgb, ${color} ${percent}%, var(--surface-raised))`;
}
