// Creates elements. Text becomes text nodes, so a user's names are never parsed as markup.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const OUTLINE_COLOUR = "#222222";
const LEGEND_PATHS = {
  circle: "M-5 0a5 5 0 0 0 10 0a5 5 0 0 0-10 0",
  square: "M-4.5-4.5h9v9h-9z",
  patch: "M-6-4h12v8h-12z",
  diamond: "M0-6L6 0L0 6L-6 0z",
  triangle: "M0-5L5.5 5H-5.5z",
  star: "M0-6.5L1.6-2H6.2L2.5 .8L3.8 5.3L0 2.6L-3.8 5.3L-2.5 .8L-6.2-2H-1.6z",
};

/** Create an HTML element with the given properties and children. */
function createElement(tagName, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children);
  return element;
}

/** Create an SVG element with the given attributes and children. */
function createSvgElement(tagName, attributes, ...children) {
  const element = document.createElementNS(SVG_NAMESPACE, tagName);
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, value);
  }
  element.append(...children);
  return element;
}

/** Create a legend from [label, marker, colours] symbols. A second colour fills the right half of a circle. */
function createLegend(symbols) {
  const entries = symbols.map(([label, marker, colours]) => {
    const outline = { stroke: OUTLINE_COLOUR, "stroke-width": 0.7 };
    const icon = createSvgElement("svg", { viewBox: "-7 -7 14 14", "aria-hidden": true });
    icon.append(createSvgElement("path", { d: LEGEND_PATHS[marker], fill: colours[0], ...outline }));
    if (colours.length > 1) {
      icon.append(createSvgElement("path", { d: "M0-5a5 5 0 0 1 0 10z", fill: colours[1], ...outline }));
    }
    return createElement("li", {}, icon, label);
  });
  return createElement("ul", { className: "legend" }, ...entries);
}

/** Format a count with thousands separators. */
function formatCount(count) {
  return count.toLocaleString("en-US");
}
