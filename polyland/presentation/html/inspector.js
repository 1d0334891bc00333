// Shows the selected network or sampled optimum.

const MAX_GRID_LINE_CELLS = 2500;
const ARROW_WIDTH = 0.06;
const ARROWHEAD_LENGTH = 0.24;

/** Create the arrow [x, y, deltaX, deltaY, colour], in cells. One of no length is a dot. */
function createMapArrow([x, y, deltaX, deltaY, colour]) {
  const length = Math.hypot(deltaX, deltaY);
  if (!length) {
    return createSvgElement("circle", { class: "arrow", cx: x, cy: y, r: ARROW_WIDTH, fill: colour });
  }
  const headLength = Math.min(ARROWHEAD_LENGTH, length);
  const neck = length - headLength;
  const halfWidth = ARROW_WIDTH / 2;
  const upperSide = `M0 ${-halfWidth}H${neck}V${-headLength / 2}L${length} 0`;
  const lowerSide = `L${neck} ${headLength / 2}V${halfWidth}H0z`;
  const degrees = (Math.atan2(deltaY, deltaX) * 180) / Math.PI;
  const transform = `translate(${x} ${y}) rotate(${degrees})`;
  return createSvgElement("path", { class: "arrow", d: upperSide + lowerSide, transform, fill: colour });
}

/** Create the map with an item's arrows, its legend and its note. */
function createPolicyMap(map, item) {
  const [rowCount, columnCount] = map.shape;
  const viewBox = `-0.05 -0.05 ${columnCount + 0.1} ${rowCount + 0.1}`;
  const image = createSvgElement("svg", { class: "map", viewBox, role: "img", "aria-label": item.arrowNote });
  const regions = map.regions.filter((region) => region.cells.length);
  for (const { colour, cells } of regions) {
    const squares = cells.map(([row, column]) => `M${column} ${row}h1v1h-1z`);
    image.append(createSvgElement("path", { d: squares.join(""), fill: colour }));
  }
  if (rowCount * columnCount <= MAX_GRID_LINE_CELLS) {
    const rowLines = Array.from({ length: rowCount + 1 }, (_, row) => `M0 ${row}H${columnCount}`);
    const columnLines = Array.from({ length: columnCount + 1 }, (_, column) => `M${column} 0V${rowCount}`);
    const path = [...rowLines, ...columnLines].join("");
    image.append(createSvgElement("path", { d: path, stroke: "#CCCCCC", "stroke-width": 0.02 }));
  }
  for (const arrow of item.arrows) {
    image.append(createMapArrow(arrow));
  }
  const legend = createLegend(regions.map(({ label, colour }) => [label, "patch", [colour]]));
  return [image, legend, createElement("p", { className: "note" }, item.arrowNote)];
}

/** Create a heading and a list of related items. Those that the report holds are buttons. */
function createGroup(group, itemKind, items, selectItem) {
  const entries = group.numbers.map((number, index) => {
    const key = `${itemKind}-${number}`;
    const entry = createElement("span", { title: "Not in this report" }, String(number));
    const button = createElement("button", { onclick: () => selectItem(key) }, String(number));
    const element = key in items ? button : entry;
    if (group.weights.length) {
      element.append(" ", createElement("small", {}, group.weights[index]));
    }
    return element;
  });
  let count = formatCount(group.total);
  if (group.numbers.length < group.total) {
    count = `top ${group.numbers.length} of ${count}`;
  }
  const heading = createElement("h3", {}, group.title, " ", createElement("span", { className: "note" }, count));
  return createElement("section", {}, heading, createElement("div", { className: "related" }, ...entries));
}

/** Create the content of the inspector for the item `key` of an article's `data`. */
function createInspectorContent(key, data, selectItem) {
  const [itemKind, number] = key.split("-");
  const item = data.items[key];
  if (!item) {
    return [createElement("p", {}, `The report does not hold ${itemKind} ${number}. polyland sql has every row.`)];
  }
  const content = [createElement("h2", {}, item.title)];
  if (item.badge) {
    const className = itemKind === "optimum" ? "badge partial" : "badge";
    content.push(" ", createElement("span", { className }, item.badge));
  }
  const fields = Object.entries(item.fields).flatMap(([label, text]) => [
    createElement("dt", {}, label),
    createElement("dd", {}, text),
  ]);
  content.push(
    createElement("dl", {}, ...fields),
    createElement("h3", {}, itemKind === "network" ? "Smallest policy" : "Policy"),
    createElement("div", { className: "policy" }, item.policy),
  );
  if (item.values?.length) {
    content.push(createElement("p", { className: "note values" }, item.values.join(", ")));
  }
  if (item.arrows) {
    content.push(...createPolicyMap(data.map, item));
  } else if (data.map) {
    content.push(createElement("p", { className: "note" }, "Only the best policies are drawn on a map of this size."));
  }
  return [...content, ...item.groups.map((group) => createGroup(group, itemKind, data.items, selectItem))];
}
