// A scatter plot of points in the unit square. Bokeh draws, pans and zooms it; the labels are a DOM layer above it.

import { createButton, createElement, isNarrow } from "./dom.js";

const FULL_VIEW = { x: 0.5, y: 0.5, span: 1.1 };
const MIN_SPAN = 0.004;
const MAX_SPAN = 2.5;
const ZOOM_STEP = 1.6;
const MAX_LABELS = 150;
const MAX_LABEL_LENGTH = 30;
const TAP_RADIUS = 16;
// Pixel sizes that must match page.css. Each label starts with a dot marker, whose center is MARKER_OFFSET from its left edge.
const LABEL_HEIGHT = 18;
const MARKER_OFFSET = 7;

const textMeasurer = document.createElement("canvas").getContext("2d");

function truncateLabel(text) {
  const characters = [...text];
  return characters.length > MAX_LABEL_LENGTH ? `${characters.slice(0, MAX_LABEL_LENGTH - 1).join("")}…` : text;
}

function measureLabel(text, isBold) {
  textMeasurer.font = `${isBold ? 700 : 400} 12px system-ui, sans-serif`;
  return textMeasurer.measureText(text).width + 2 * MARKER_OFFSET + 6;
}

function hasOverlap(first, second, margin) {
  const overlapsInX = first.left < second.left + second.width + margin && second.left < first.left + first.width + margin;
  return overlapsInX && first.top < second.top + second.height + margin && second.top < first.top + first.height + margin;
}

/** Yield pixel offsets on a spiral, nearest first. */
function* generateOffsets(count) {
  for (let step = 0; step < count; step++) {
    const radius = 9 * Math.sqrt(step);
    yield [radius * Math.cos(2.4 * step), radius * Math.sin(2.4 * step)];
  }
}

/**
 * Return a bounding box for each of `labels` that fits, in order of priority. If a label overlaps an earlier one, it
 * moves to the nearest free position if it has a `className`, and is omitted otherwise.
 */
function layOutLabels(labels, toScreen, { width, height }, reservedBox) {
  const boxes = [reservedBox];
  for (const label of labels) {
    const [x, y] = toScreen(label.x, label.y);
    if (x < 0 || x > width || y < 0 || y > height) continue;
    const text = truncateLabel(label.text);
    const size = { width: measureLabel(text, label.className), height: LABEL_HEIGHT };
    const anchorOffset = label.isCentered ? size.width / 2 : MARKER_OFFSET;
    for (const [dx, dy] of generateOffsets({ pinned: 1500, heading: 12 }[label.className] ?? 1)) {
      const box = { ...size, left: x + dx - anchorOffset, top: y + dy - LABEL_HEIGHT / 2 };
      const isInside = box.left >= 0 && box.left + box.width <= width && box.top >= 0 && box.top + box.height <= height;
      if (!isInside || boxes.some((placedBox) => hasOverlap(box, placedBox, label.className ? 4 : 14))) continue;
      boxes.push({ ...box, label, text, x, y, dx, dy });
      break;
    }
    if (boxes.length > MAX_LABELS) break;
  }
  return boxes.slice(1);
}

function createLabelElements({ label, text, left, top, x, y, dx, dy }) {
  const className = `${label.className ?? ""} ${label.isQuery ? "query" : ""}`;
  const style = `left: ${left}px; top: ${top}px; ${label.colour ? `--colour: ${label.colour}` : ""}`;
  const element = createElement("span", { className, style }, text);
  if (label.className !== "pinned" || !(dx || dy)) return [element];
  const leaderStyle = `left: ${x}px; top: ${y}px; width: ${Math.hypot(dx, dy)}px; rotate: ${Math.atan2(dy, dx)}rad`;
  return [createElement("div", { className: "leader", style: leaderStyle }), element];
}

/**
 * Draw the points `xs`, `ys` in `container`. A click on a label or a point calls `onSelectLabel(label)` or
 * `onSelectPoint(index)`. With `zoomsOnScroll` false, and on a narrow screen, the wheel zooms only with Ctrl.
 */
export async function createMap(container, { xs, ys, zoomsOnScroll, onSelectLabel, onSelectPoint }) {
  const [xRange, yRange] = [0, 1].map(() => new Bokeh.Range1d({ start: 0, end: 1, min_interval: MIN_SPAN, max_interval: MAX_SPAN }));
  const wheelZoom = new Bokeh.WheelZoomTool({ modifiers: zoomsOnScroll && !isNarrow() ? {} : { ctrl: true }, speed: 1 / 500 });
  const plot = new Bokeh.Plot({
    x_range: xRange,
    y_range: yRange,
    sizing_mode: "stretch_both",
    min_border: 0,
    outline_line_color: null,
    lod_threshold: null,
    toolbar_location: null,
    toolbar: new Bokeh.Toolbar({ tools: [new Bokeh.PanTool(), wheelZoom], active_scroll: wheelZoom }),
  });
  const source = new Bokeh.ColumnDataSource({ data: { x: xs, y: ys, colour: xs.map(() => "transparent") } });
  const size = Math.min(Math.max(280 / Math.sqrt(xs.length), 4), 10) - (isNarrow() ? 1 : 0);
  const glyph = new Bokeh.Scatter({ x: { field: "x" }, y: { field: "y" }, fill_color: { field: "colour" }, line_color: null, size });
  plot.add_glyph(glyph, source);

  const getView = () => ({ x: (xRange.start + xRange.end) / 2, y: (yRange.start + yRange.end) / 2, span: xRange.end - xRange.start });
  const toScreen = (x, y) => [
    ((x - xRange.start) / (xRange.end - xRange.start)) * container.clientWidth,
    ((yRange.end - y) / (yRange.end - yRange.start)) * container.clientHeight,
  ];

  function setView({ x, y, span }) {
    const radius = Math.min(Math.max(span, MIN_SPAN), MAX_SPAN) / 2;
    xRange.setv({ start: x - radius, end: x + radius });
    yRange.setv({ start: y - radius, end: y + radius });
  }

  function moveView(right, up, zoomFactor = 1) {
    const { x, y, span } = getView();
    setView({ x: x + right * span, y: y + up * span, span: span / zoomFactor });
  }

  const keyActions = {
    "+": () => moveView(0, 0, ZOOM_STEP),
    "-": () => moveView(0, 0, 1 / ZOOM_STEP),
    0: () => setView(FULL_VIEW),
    ArrowLeft: () => moveView(-0.15, 0),
    ArrowRight: () => moveView(0.15, 0),
    ArrowUp: () => moveView(0, 0.15),
    ArrowDown: () => moveView(0, -0.15),
  };
  const plotLayer = createElement("div", { className: "plot" });
  const labelLayer = createElement("div", { className: "labels", ariaHidden: "true" });
  const zoomButtons = createElement(
    "div",
    { className: "zoom" },
    createButton({ className: "button", ariaLabel: "Zoom in", onclick: keyActions["+"] }, "+"),
    createButton({ className: "button", ariaLabel: "Zoom out", onclick: keyActions["-"] }, "−"),
    createButton({ className: "button", onclick: keyActions[0] }, "All"),
  );
  Object.assign(container, { className: "map", tabIndex: 0, role: "group" }).append(plotLayer, labelLayer, zoomButtons);
  container.addEventListener("keydown", (event) => {
    if (!(event.key in keyActions) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keyActions[event.key]();
  });
  setView(FULL_VIEW);
  const plotView = await Bokeh.Plotting.show(plot, plotLayer);

  let labels = [];
  let labelBoxes = [];
  let frameRequest;

  function drawLabels() {
    const zoom = FULL_VIEW.span / getView().span;
    const { offsetLeft: left, offsetTop: top, offsetWidth: width, offsetHeight: height } = zoomButtons;
    const bounds = { width: container.clientWidth, height: container.clientHeight };
    labelBoxes = layOutLabels(labels, toScreen, bounds, { left, top, width, height });
    labelLayer.replaceChildren(...labelBoxes.flatMap(createLabelElements));
    container.dataset.zoom = zoom.toFixed(3);
    // With the full map in view, a vertical swipe scrolls the page.
    plotView.canvas_view.events_el.style.touchAction = zoom > 1.01 ? "none" : "pan-y";
  }

  function scheduleLabels() {
    cancelAnimationFrame(frameRequest);
    frameRequest = requestAnimationFrame(drawLabels);
  }

  function selectAtPosition({ sx, sy }) {
    const box = labelBoxes.find((candidate) => hasOverlap(candidate, { left: sx, top: sy, width: 0, height: 0 }, 2));
    if (box) return onSelectLabel(box.label);
    const distances = xs.map((x, index) => {
      const [screenX, screenY] = toScreen(x, ys[index]);
      return Math.hypot(screenX - sx, screenY - sy);
    });
    const minDistance = Math.min(...distances);
    if (minDistance <= TAP_RADIUS) onSelectPoint(distances.indexOf(minDistance));
  }

  // Bokeh zooms by a fixed step for each pinch event. This overrides it with the ratio of the fingers' distances.
  let pinchStart;
  plot.on_event("pinchstart", ({ x, y }) => {
    pinchStart = { x, y, view: getView() };
  });
  plot.on_event("pinch", ({ scale }) => {
    const { x, y, view } = pinchStart;
    setView({ x: x + (view.x - x) / scale, y: y + (view.y - y) / scale, span: view.span / scale });
  });
  plot.on_event("tap", selectAtPosition);
  for (const range of [xRange, yRange]) range.change.connect(scheduleLabels);
  new ResizeObserver(scheduleLabels).observe(container);

  return {
    /** Set the labels, each `{ text, x, y, colour, className, isCentered, isQuery }`, in order of priority. */
    setLabels(newLabels) {
      labels = newLabels;
      drawLabels();
    },
    setColours(newColours) {
      if (newColours.some((colour, index) => colour !== source.data.colour[index])) source.data = { x: xs, y: ys, colour: newColours };
    },
    /** Fit the view to `points`, each `{ x, y }`, or to the full map if there are none. */
    fitView(points) {
      if (!points.length) return setView(FULL_VIEW);
      const [[minX, maxX], [minY, maxY]] = ["x", "y"].map((axis) => {
        const values = points.map((point) => point[axis]);
        return [Math.min(...values), Math.max(...values)];
      });
      const span = Math.min(1.6 * Math.max(maxX - minX, maxY - minY, 0.12), 1.3);
      setView({ x: (minX + maxX) / 2, y: (minY + maxY) / 2, span });
    },
  };
}
