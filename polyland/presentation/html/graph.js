// Draws a serialised Graph with BokehJS, which pans and zooms it. Positions and styles come from the view model.

const PIXELS_PER_POINT = 1.2;
const NOMINAL_PLOT_WIDTH = 560;
const MIN_MARKER_SCALE = 0.6;
const X_LIMITS = [-0.06, 1.06];
const ZOOM_FACTOR = 1.5;
const PAN_FRACTION = 0.15;
const PICK_DISTANCE = 14;
const ARROWHEAD_SIZE = 7;
const MAX_SPARSE_EDGE_COUNT = 100;
const EDGE_COLOUR = "#555555";
const SELECTION_COLOUR = "#D55E00";
const LABEL_CHARACTER_WIDTH = 7;
const LABEL_LINE_HEIGHT = 13;
const LABEL_SPACING = 7;
const MARKER_SIZE_FACTORS = { diamond: 1.5, star: 1.1 };
const ARROW_KEY_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const HELP_TEXT = "Drag to pan. Pinch or Ctrl+scroll to zoom. Keys: arrows and Enter choose, Shift+arrows pan, + − 0 zoom.";

/** Return whether two {x, y, halfWidth, halfHeight} boxes overlap. */
function doBoxesOverlap(first, second) {
  const isXNear = Math.abs(first.x - second.x) < first.halfWidth + second.halfWidth;
  return isXNear && Math.abs(first.y - second.y) < first.halfHeight + second.halfHeight;
}

/** Return the distance from the outline of a box to the outline of an {x, y, radius} circle. */
function computeBoxDistance(box, circle) {
  const xGap = Math.max(Math.abs(box.x - circle.x) - box.halfWidth, 0);
  const yGap = Math.max(Math.abs(box.y - circle.y) - box.halfHeight, 0);
  return Math.hypot(xGap, yGap) - circle.radius;
}

/** Return whether `box` is nearer to `ownCircle` than to any other of `circles`. */
function isNearestCircle(box, ownCircle, circles) {
  const ownDistance = computeBoxDistance(box, ownCircle);
  return circles.values().every((circle) => circle === ownCircle || computeBoxDistance(box, circle) > ownDistance);
}

/** A Bokeh glyph whose properties are the columns of a table of rows. */
class GlyphLayer {
  constructor(figure, glyphName, columnNames, constants = {}) {
    this.columnNames = columnNames;
    this.source = new Bokeh.ColumnDataSource();
    this.setRows([]);
    const properties = { ...constants, source: this.source };
    for (const name of columnNames) {
      properties[name] = name === "radius" ? { field: name, units: "screen" } : { field: name };
    }
    figure[glyphName](properties);
  }

  setRows(rows) {
    this.source.data = Object.fromEntries(this.columnNames.map((name) => [name, rows.map((row) => row[name])]));
  }
}

/** An interactive graph in `container`. `chooseItem` gets the key of a chosen node, and `describeNode` names one. */
class GraphView {
  constructor(container, graph, chooseItem, describeNode) {
    this.container = container;
    this.graph = graph;
    this.chooseItem = chooseItem;
    this.describeNode = describeNode;
    this.nodes = graph.nodes;
    this.selectedKey = null;
    this.view = null;
    this.createControls();
    this.createFigure();
  }

  /** Render the figure, and mark the container as ready. */
  async show() {
    this.view = await Bokeh.Plotting.show(this.figure, this.plotElement);
    await this.view.ready;
    const { x_range: xRange, y_range: yRange, properties } = this.figure;
    const signals = [xRange.change, yRange.change, properties.inner_width.change, properties.inner_height.change];
    for (const signal of signals) {
      signal.connect(() => this.scheduleUpdate());
    }
    this.updateLayers();
    this.container.graphView = this;
  }

  /** Release the figure. */
  dispose() {
    this.view?.remove();
    this.view = null;
  }

  createControls() {
    const { graph } = this;
    const values = [...new Set(graph.nodes.map((node) => node.value))];
    const quantity = graph.itemKind === "landscape" ? graph.axis.label : "fitness";
    const maxIndex = values.length - 1;
    const slider = createElement("input", { type: "range", min: 0, max: maxIndex, value: 0, disabled: !maxIndex });
    const status = createElement("output");
    slider.addEventListener("input", () => {
      const threshold = values[maxIndex - slider.valueAsNumber];
      this.nodes = graph.nodes.slice(0, graph.nodes.findLastIndex((node) => node.value === threshold) + 1);
      const counts = `${formatCount(this.nodes.length)} of ${formatCount(graph.nodes.length)}`;
      const comparative = graph.itemKind === "landscape" ? "more" : "better";
      status.value = slider.valueAsNumber ? `${threshold} or ${comparative}: ${counts}` : "";
      slider.ariaValueText = threshold;
      this.updateLayers();
    });
    const zoomButtons = createElement(
      "div",
      { className: "zoom" },
      createElement("button", { ariaLabel: "Zoom in", onclick: () => this.zoomBy(ZOOM_FACTOR) }, "+"),
      createElement("button", { ariaLabel: "Zoom out", onclick: () => this.zoomBy(1 / ZOOM_FACTOR) }, "−"),
      createElement("button", { onclick: () => this.resetRanges() }, "Reset"),
    );
    this.tooltip = createElement("div", { className: "tooltip", hidden: true, role: "status" });
    this.plotElement = createElement("div", { className: "plot", tabIndex: 0, role: "application" }, this.tooltip);
    this.plotElement.ariaLabel = `${this.container.dataset.title}. ${HELP_TEXT}`;
    this.plotElement.addEventListener("keydown", (event) => this.handleKey(event));
    this.plotElement.addEventListener("mouseleave", () => this.showTooltip(null));
    this.plotElement.addEventListener("blur", () => this.showTooltip(null));
    const filterLabel = createElement("label", {}, `Filter by ${quantity}`, slider);
    this.container.replaceChildren(
      createElement("div", { className: "toolbar" }, filterLabel, status, zoomButtons),
      this.plotElement,
      createLegend(graph.legend),
      createElement("p", { className: "omissions" }, graph.notes.join(" ")),
      createElement("p", { className: "help" }, HELP_TEXT),
    );
  }

  createFigure() {
    const { axis, xAxis } = this.graph;
    const wheelZoom = new Bokeh.WheelZoomTool({ modifiers: { ctrl: true } });
    const figure = Bokeh.Plotting.figure({
      x_range: new Bokeh.Range1d({ start: X_LIMITS[0], end: X_LIMITS[1] }),
      y_range: new Bokeh.Range1d({ start: axis.bottom, end: axis.top }),
      tools: [new Bokeh.PanTool(), wheelZoom],
      toolbar_location: null,
      sizing_mode: "stretch_both",
      outline_line_color: null,
    });
    figure.toolbar.active_scroll = wheelZoom;
    figure.xgrid.visible = false;
    figure.ygrid.grid_line_color = "#EEF0F3";
    this.configureAxis(figure.yaxis, axis);
    this.configureAxis(figure.xaxis, xAxis);
    figure.on_event("mousemove", (event) => this.showTooltip(this.findNearestNode(event)));
    figure.on_event("tap", (event) => {
      const node = this.findNearestNode(event);
      if (node) {
        this.chooseItem(node.key);
      }
    });

    const line = ["line_color", "line_width", "line_alpha"];
    const outline = { line_color: OUTLINE_COLOUR, line_width: 0.7, fill_alpha: 1 };
    const ring = { fill_color: null, line_color: SELECTION_COLOUR, line_width: 2.5 };
    const text = { text_align: "center", text_baseline: "middle", text_font_size: "11px", text_color: OUTLINE_COLOUR };
    const textBackground = { background_fill_color: "white", background_fill_alpha: 0.75 };
    const arrowhead = { marker: "triangle", size: ARROWHEAD_SIZE, line_color: null };
    this.figure = figure;
    this.layers = {
      stems: new GlyphLayer(figure, "multi_line", ["xs", "ys", "line_dash", ...line]),
      edges: new GlyphLayer(figure, "quadratic", ["x0", "y0", "x1", "y1", "cx", "cy", ...line]),
      arrowheads: new GlyphLayer(figure, "scatter", ["x", "y", "angle", "fill_color", "fill_alpha"], arrowhead),
      nodes: new GlyphLayer(figure, "scatter", ["x", "y", "size", "marker", "fill_color"], outline),
      sectors: new GlyphLayer(figure, "wedge", ["x", "y", "radius", "start_angle", "end_angle", "fill_color"], outline),
      labels: new GlyphLayer(figure, "text", ["x", "y", "text"], { ...text, ...textBackground }),
      selection: new GlyphLayer(figure, "scatter", ["x", "y", "size"], ring),
    };
  }

  /** Label an axis, or hide it if `axis` is undefined. */
  configureAxis(bokehAxis, axis) {
    bokehAxis.visible = Boolean(axis);
    bokehAxis.minor_tick_line_color = null;
    bokehAxis.axis_label_text_font_style = "normal";
    // PlainText keeps Bokeh from reading a user's text as TeX.
    bokehAxis.axis_label = new Bokeh.PlainText({ text: axis?.label ?? "" });
    if (axis?.ticks.length) {
      const positions = axis.ticks.map(([position]) => position);
      bokehAxis.ticker = new Bokeh.FixedTicker({ ticks: positions.toSorted((first, second) => first - second) });
      const labels = axis.ticks.map(([position, text]) => [position, new Bokeh.PlainText({ text })]);
      bokehAxis.major_label_overrides = new Map(labels);
      bokehAxis.major_label_policy = new Bokeh.NoOverlap();
    }
  }

  /** Highlight the node `key` and its edges, if the graph has it. */
  setSelection(key) {
    this.selectedKey = key;
    this.updateLayers();
  }

  /** Return a node's centre and radius on the canvas, in pixels. */
  projectNode(node) {
    const { x_scale: xScale, y_scale: yScale, bbox } = this.view.frame;
    const scale = Math.max(MIN_MARKER_SCALE, Math.min(1, bbox.width / NOMINAL_PLOT_WIDTH));
    const radius = (scale * PIXELS_PER_POINT * Math.sqrt(node.area)) / 2;
    return { x: xScale.compute(node.x), y: yScale.compute(node.y), radius };
  }

  /** Return the data coordinates of a point on the canvas. */
  invertPoint(x, y) {
    return { x: this.view.frame.x_scale.invert(x), y: this.view.frame.y_scale.invert(y) };
  }

  findNearestNode({ sx, sy }) {
    let nearestNode = null;
    let nearestDistance = Infinity;
    for (const node of this.nodes) {
      const { x, y, radius } = this.projectNode(node);
      const distance = Math.hypot(x - sx, y - sy);
      if (distance < Math.min(nearestDistance, Math.max(radius, PICK_DISTANCE))) {
        nearestNode = node;
        nearestDistance = distance;
      }
    }
    return nearestNode;
  }

  showTooltip(node) {
    this.tooltip.hidden = !node;
    this.tooltip.textContent = node ? this.describeNode(node) : "";
    this.plotElement.style.cursor = node ? "pointer" : "";
  }

  scheduleUpdate() {
    cancelAnimationFrame(this.frameRequest);
    this.frameRequest = requestAnimationFrame(() => this.updateLayers());
  }

  /** Fill the layers for the current filter, selection and zoom. */
  updateLayers() {
    if (!this.view?.frame.bbox.width) {
      return;
    }
    const circles = new Map(this.nodes.map((node) => [node.number, this.projectNode(node)]));
    const selectedNode = this.nodes.find((node) => node.key === this.selectedKey);
    this.updateNodes(circles, selectedNode);
    this.updateStems(circles, selectedNode);
    const arrowheadBoxes = this.updateEdges(circles, selectedNode);
    this.updateLabels(circles, arrowheadBoxes);
  }

  updateNodes(circles, selectedNode) {
    const markers = [];
    const sectors = [];
    for (const node of this.nodes.toReversed()) {
      const { x, y, marker, colours } = node;
      const { radius } = circles.get(node.number);
      markers.push({ x, y, marker, size: 2 * radius * (MARKER_SIZE_FACTORS[marker] ?? 1), fill_color: colours[0] });
      const sectorAngle = (2 * Math.PI) / colours.length;
      for (let index = 1; index < colours.length; index++) {
        const angle = Math.PI / 2 + index * sectorAngle;
        sectors.push({ x, y, radius, start_angle: angle, end_angle: angle + sectorAngle, fill_color: colours[index] });
      }
    }
    this.layers.nodes.setRows(markers);
    this.layers.sectors.setRows(sectors);
    const selectedNodes = selectedNode ? [selectedNode] : [];
    this.layers.selection.setRows(
      selectedNodes.map(({ x, y, number }) => ({ x, y, size: 2 * circles.get(number).radius + 11 })),
    );
  }

  updateStems(circles, selectedNode) {
    const stems = this.graph.stems.filter(([number]) => number === null || circles.has(number));
    const rows = stems.map(([number, xs, ys, isDotted, colour]) => {
      const isSelected = number === selectedNode?.number;
      return {
        xs,
        ys,
        line_dash: isDotted ? "dotted" : "solid",
        line_color: isSelected ? SELECTION_COLOUR : colour,
        line_width: isSelected || number === null ? 2 : 1,
        line_alpha: 1,
      };
    });
    this.layers.stems.setRows(rows);
  }

  /** Update the edges between the visible nodes, and return the boxes of their arrowheads. */
  updateEdges(circles, selectedNode) {
    const { curvature } = this.graph;
    const edges = this.graph.edges.filter(([source, target]) => circles.has(source) && circles.has(target));
    const defaultAlpha = edges.length <= MAX_SPARSE_EDGE_COUNT ? 0.45 : 0.18;
    const incomingCount = edges.filter(([, target]) => target === selectedNode?.number).length;
    const selectedAlpha = incomingCount <= MAX_SPARSE_EDGE_COUNT / 4 ? 0.7 : 0.22;
    const curves = [];
    const arrowheads = [];
    const boxes = [];
    for (const [source, target, width] of edges) {
      const start = circles.get(source);
      const end = circles.get(target);
      const controlX = (start.x + end.x) / 2 - curvature * (end.y - start.y);
      const controlY = (start.y + end.y) / 2 + curvature * (end.x - start.x);
      const angle = Math.atan2(controlY - end.y, controlX - end.x);
      const headDistance = curvature ? end.radius + ARROWHEAD_SIZE * 0.8 : 0;
      const headX = end.x + headDistance * Math.cos(angle);
      const headY = end.y + headDistance * Math.sin(angle);

      const isSelected = source === selectedNode?.number || target === selectedNode?.number;
      const colour = isSelected ? SELECTION_COLOUR : EDGE_COLOUR;
      const alpha = isSelected ? selectedAlpha : defaultAlpha;
      const { x: x0, y: y0 } = this.invertPoint(start.x, start.y);
      const { x: cx, y: cy } = this.invertPoint(controlX, controlY);
      const { x: x1, y: y1 } = this.invertPoint(headX, headY);
      curves.push({ x0, y0, cx, cy, x1, y1, line_color: colour, line_width: width, line_alpha: alpha });
      if (curvature) {
        arrowheads.push({ x: x1, y: y1, angle: Math.PI / 2 - angle, fill_color: colour, fill_alpha: alpha + 0.25 });
        boxes.push({ x: headX, y: headY, halfWidth: ARROWHEAD_SIZE / 2, halfHeight: ARROWHEAD_SIZE / 2 });
      }
    }
    this.layers.edges.setRows(curves);
    this.layers.arrowheads.setRows(arrowheads);
    return boxes;
  }

  /** Draw each label on a free side of its node, where no other node is as near. Zooming in frees more of them. */
  updateLabels(circles, arrowheadBoxes) {
    const nodeBoxes = [...circles.values()].map(({ x, y, radius }) => ({ x, y, halfWidth: radius, halfHeight: radius }));
    const obstacles = [...arrowheadBoxes, ...nodeBoxes];
    const frame = this.view.frame.bbox;
    const labels = [];
    for (const node of this.nodes.filter((node) => node.label)) {
      const lines = node.label.split("\n");
      const halfWidth = (LABEL_CHARACTER_WIDTH * Math.max(...lines.map((line) => line.length))) / 2;
      const halfHeight = (LABEL_LINE_HEIGHT * lines.length) / 2;
      const circle = circles.get(node.number);
      const { x, y, radius } = circle;
      const gaps = [radius + 6, radius + 2 * ARROWHEAD_SIZE];
      const centres = gaps.flatMap((gap) => [
        [x, y - gap - halfHeight],
        [x + gap + halfWidth, y],
        [x - gap - halfWidth, y],
        [x, y + gap + halfHeight],
      ]);
      // In a tree, a label beside or below its node could lie on another node's stem.
      const freeBox = centres
        .slice(0, this.graph.stems.length ? 1 : centres.length)
        .map(([x, y]) => ({ x, y, halfWidth, halfHeight }))
        .filter((box) => frame.contains(box.x - halfWidth, box.y - halfHeight))
        .filter((box) => frame.contains(box.x + halfWidth, box.y + halfHeight))
        .filter((box) => isNearestCircle(box, circle, circles))
        .find((box) => !obstacles.some((obstacle) => doBoxesOverlap(box, obstacle)));
      if (freeBox) {
        obstacles.push({ ...freeBox, halfWidth: halfWidth + LABEL_SPACING });
        labels.push({ ...this.invertPoint(freeBox.x, freeBox.y), text: node.label });
      }
    }
    this.layers.labels.setRows(labels);
  }

  /** Scale both ranges about the selected node, or about their centres. */
  zoomBy(factor) {
    const node = this.nodes.find((node) => node.key === this.selectedKey);
    const { x_range: xRange, y_range: yRange } = this.figure;
    for (const [range, position] of [[xRange, node?.x], [yRange, node?.y]]) {
      const { start, end, min, max } = range;
      const centre = position >= min && position <= max ? position : (start + end) / 2;
      range.setv({ start: centre + (start - centre) / factor, end: centre + (end - centre) / factor });
    }
  }

  panBy([xDirection, yDirection]) {
    const { x_range: xRange, y_range: yRange } = this.figure;
    for (const [range, direction] of [[xRange, xDirection], [yRange, yDirection]]) {
      const shift = direction * PAN_FRACTION * (range.end - range.start);
      range.setv({ start: range.start + shift, end: range.end + shift });
    }
  }

  resetRanges() {
    this.figure.x_range.setv({ start: X_LIMITS[0], end: X_LIMITS[1] });
    this.figure.y_range.setv({ start: this.graph.axis.bottom, end: this.graph.axis.top });
  }

  /** Highlight the next or the previous node in order of fitness, and pan to it if it is out of view. */
  stepSelection(step) {
    const index = this.nodes.findIndex((node) => node.key === this.selectedKey);
    const node = this.nodes[Math.min(Math.max(index + step, 0), this.nodes.length - 1)];
    const { x_range: xRange, y_range: yRange } = this.figure;
    for (const [range, position] of [[xRange, node.x], [yRange, node.y]]) {
      if (position < range.min || position > range.max) {
        const halfSpan = (range.end - range.start) / 2;
        range.setv({ start: position - halfSpan, end: position + halfSpan });
      }
    }
    this.showTooltip(node);
    // Choosing a landscape leaves the graph, so that needs Enter.
    if (this.graph.itemKind === "landscape") {
      this.setSelection(node.key);
    } else {
      this.chooseItem(node.key);
    }
  }

  handleKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) {
      return;
    }
    const direction = ARROW_KEY_DIRECTIONS[event.key];
    if (direction && event.shiftKey) {
      this.panBy(direction);
    } else if (direction) {
      this.stepSelection(direction[0] - direction[1]);
    } else if (event.key === "+" || event.key === "=") {
      this.zoomBy(ZOOM_FACTOR);
    } else if (event.key === "-") {
      this.zoomBy(1 / ZOOM_FACTOR);
    } else if (event.key === "0") {
      this.resetRanges();
    } else if (event.key === "Enter" && this.selectedKey) {
      this.chooseItem(this.selectedKey);
    } else {
      return;
    }
    event.preventDefault();
  }
}
