// The field from above: its tags, the solved pose with its uncertainty, the robot's odometry,
// and the map of game pieces.

import { formatNumber, getElement } from "./dom.js";

const MARGIN_M = 0.6;
const ROBOT_SIDE_M = 0.85;
const PIECE_COLOR = "#ffe033";
const MIN_LABELLED_COUNT = 4;
const FONT = "10px system-ui, sans-serif";

const getColor = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** Draws in a page's `#field-card`, which it hides unless there is a layout or a map. */
export class FieldView {
  #canvas;
  #state = null;

  constructor(canvas) {
    this.#canvas = canvas;
    new ResizeObserver(() => this.#draw()).observe(canvas);
  }

  /** Draw `state.field`. `state.recorded_pose` is drawn too. */
  showState(state) {
    this.#state = state;
    getElement("field-card").hidden = !state.field;
    getElement("layout-name").textContent = state.field?.layout.name ?? "";
    getElement("pose").textContent = state.field ? formatPose(state.field, state.recorded_pose) : "";
    this.#draw();
  }

  /** Keep the field, but remove everything that claims to be live. */
  clearPoses(reason) {
    const layout = this.#state?.field?.layout;
    if (layout) this.showState({ field: { layout, status: reason, rejected_tag_ids: [] } });
  }

  #draw() {
    const canvas = this.#canvas;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    const field = this.#state?.field;
    if (!field || !canvas.width || !canvas.height) return;
    const context = canvas.getContext("2d");
    const pixelsPerMetre = fitField(context, field);
    context.lineWidth = 1.25 / pixelsPerMetre;
    drawFloor(context, field.layout.bounds, pixelsPerMetre);
    if (field.map) drawMap(context, field.map, pixelsPerMetre);
    drawTags(context, field, pixelsPerMetre);
    const dashes = [3 / pixelsPerMetre, 3 / pixelsPerMetre];
    const recordedPose = this.#state.recorded_pose;
    if (field.odometry) drawRobot(context, field.odometry, getColor("accent"));
    if (field.pose) drawPose(context, field.pose, field.layout.tags, pixelsPerMetre);
    if (recordedPose) drawRobot(context, recordedPose.robot, getColor("warning"), dashes);
  }
}

/** Round up, so that a small deviation does not read as none. */
const formatDeviation = (value) => `±\u00a0${formatNumber(Math.ceil(10 * value) / 10, 1)}`;

/** Return a line of text with the pose and its standard deviations, or the reason for none. */
function formatPose({ pose, status, odometry }, recordedPose) {
  if (!pose) return `No pose: ${status}`;
  const [x, y, yaw] = pose.robot;
  const stdCm = 100 * Math.sqrt(pose.covariance[0] + pose.covariance[2]);
  const [recordedX, recordedY] = (recordedPose ?? pose).robot;
  const shiftCm = 100 * Math.hypot(x - recordedX, y - recordedY);
  const parts = [
    `x ${formatNumber(x, 2)}, y ${formatNumber(y, 2)} m ${formatDeviation(stdCm)} cm`,
    `${formatNumber((yaw * 180) / Math.PI, 1)}°\u00a0${formatDeviation(pose.std_yaw_deg)}°`,
    !pose.on_floor && "not level",
    odometry && !pose.uses_heading && "heading rejected",
    shiftCm >= 0.05 && `${formatNumber(shiftCm, 1)} cm from the recorded pose`,
  ];
  return parts.filter(Boolean).join(" · ");
}

/** Set the transform to metres, with X to the right, or up in a tall canvas. Return its scale. */
function fitField(context, { layout }) {
  const [minX, minY, length, width] = layout.bounds;
  // A practice layout's tags can be outside its stated size.
  const points = [[minX, minY], [minX + length, minY + width], ...Object.values(layout.tags)];
  const [[left, right], [bottom, top]] = [0, 1].map((axis) => {
    const values = points.map((point) => point[axis]);
    return [Math.min(...values) - MARGIN_M, Math.max(...values) + MARGIN_M];
  });
  const { width: widthPx, height: heightPx } = context.canvas;
  const landscapeScale = Math.min(widthPx / (right - left), heightPx / (top - bottom));
  const portraitScale = Math.min(heightPx / (right - left), widthPx / (top - bottom));
  const scale = Math.max(landscapeScale, portraitScale);
  context.setTransform(scale, 0, 0, -scale, widthPx / 2, heightPx / 2);
  if (portraitScale > landscapeScale) context.rotate(Math.PI / 2);
  context.translate(-(left + right) / 2, -(bottom + top) / 2);
  return scale / devicePixelRatio;
}

function drawFloor(context, bounds, pixelsPerMetre) {
  const [minX, minY, length, width] = bounds;
  context.fillStyle = getColor("surface-raised");
  context.fillRect(...bounds);
  context.strokeStyle = getColor("border");
  context.strokeRect(...bounds);
  drawLine(context, [minX + length / 2, minY], [minX + length / 2, minY + width]);
  context.strokeStyle = context.fillStyle = getColor("text-muted");
  drawLine(context, [1, 0], [0, 0], [0, 1]);
  drawText(context, "x", 1, -8 / pixelsPerMetre);
  drawText(context, "y", -8 / pixelsPerMetre, 1);
}

/** Draw each piece as a dot, and each cluster as an ellipse with its count. */
function drawMap(context, { pieces, clusters }, pixelsPerMetre) {
  const radiusM = Math.max(0.075, 1.5 / pixelsPerMetre);
  context.fillStyle = PIECE_COLOR;
  for (const [x, y] of pieces) {
    context.beginPath();
    context.arc(x, y, radiusM, 0, 2 * Math.PI);
    context.fill();
  }
  for (const [x, y, count, , , sizeX, sizeY] of clusters) {
    const [radiusX, radiusY] = [sizeX, sizeY].map((size) => size / 2 + radiusM);
    context.beginPath();
    context.ellipse(x, y, radiusX, radiusY, 0, 0, 2 * Math.PI);
    context.globalAlpha = 0.25;
    context.fill();
    context.globalAlpha = 1;
    if (count >= MIN_LABELLED_COUNT) drawText(context, count, x, y + radiusY + 8 / pixelsPerMetre);
  }
}

function drawTags(context, { layout, pose, rejected_tag_ids: rejectedIds }, pixelsPerMetre) {
  const labels = [];
  for (const [id, [x, y, yaw]] of Object.entries(layout.tags)) {
    const isUsed = pose?.tag_ids.includes(Number(id));
    const isRejected = rejectedIds.includes(Number(id));
    const color = getColor(isRejected ? "error" : isUsed ? "success" : "text-muted");
    const [cos, sin] = [Math.cos(yaw), Math.sin(yaw)];
    context.save();
    context.strokeStyle = color;
    context.lineWidth = 3 / pixelsPerMetre;
    drawLine(context, [x - 0.1 * sin, y + 0.1 * cos], [x + 0.1 * sin, y - 0.1 * cos]);
    context.restore();
    const offsetM = 10 / pixelsPerMetre;
    const label = { id, color, x: x + offsetM * cos, y: y + offsetM * sin };
    if (isUsed || isRejected) labels.unshift(label);
    else labels.push(label);
  }
  const drawnLabels = [];
  for (const label of labels) {
    const distancesM = drawnLabels.map(({ x, y }) => Math.hypot(x - label.x, y - label.y));
    if (Math.min(...distancesM) * pixelsPerMetre < 13) continue;
    context.fillStyle = label.color;
    drawText(context, label.id, label.x, label.y);
    drawnLabels.push(label);
  }
}

function drawPose(context, pose, tags, pixelsPerMetre) {
  context.strokeStyle = context.fillStyle = getColor("success");
  context.globalAlpha = 0.3;
  for (const id of pose.tag_ids) drawLine(context, pose.camera, tags[id]);
  // The ellipse of two standard deviations, and at least a visible dot.
  const [xx, xy, yy] = pose.covariance;
  const spread = Math.hypot((xx - yy) / 2, xy);
  const radiiM = [spread, -spread].map((offset) =>
    Math.max(2 * Math.sqrt(Math.max((xx + yy) / 2 + offset, 0)), 1.5 / pixelsPerMetre),
  );
  context.globalAlpha = 0.7;
  context.beginPath();
  const [x, y] = pose.robot;
  context.ellipse(x, y, ...radiiM, Math.atan2(2 * xy, xx - yy) / 2, 0, 2 * Math.PI);
  context.fill();
  context.globalAlpha = 1;
  drawRobot(context, pose.robot, getColor("success"));
}

function drawRobot(context, [x, y, yaw], color, dashes = []) {
  const half = ROBOT_SIDE_M / 2;
  context.save();
  context.translate(x, y);
  context.rotate(yaw);
  context.strokeStyle = color;
  context.setLineDash(dashes);
  context.strokeRect(-half, -half, ROBOT_SIDE_M, ROBOT_SIDE_M);
  drawLine(context, [half / 3, half / 2], [half, 0], [half / 3, -half / 2]);
  context.restore();
}

function drawLine(context, ...points) {
  context.beginPath();
  for (const [x, y] of points) context.lineTo(x, y);
  context.stroke();
}

/** Draw upright text, centred on a position in metres. */
function drawText(context, text, x, y) {
  const point = context.getTransform().transformPoint({ x, y });
  context.save();
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, point.x, point.y);
  Object.assign(context, { font: FONT, textAlign: "center", textBaseline: "middle" });
  context.fillText(text, 0, 0);
  context.restore();
}
