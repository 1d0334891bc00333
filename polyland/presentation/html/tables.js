// Sorts and filters the tables, and selects their rows.

const MIN_FILTERED_ROW_COUNT = 4;
const NUMBER_PATTERN = /^[~>]?([+-]?(?:\d[\d,]*\.?\d*|\.\d+))(?:e([+-]?\d+))?( ?%)?(?:$|[ /])/;
const COMPLEMENT_PATTERN = /^~?1 - (\S+)/;
const ODDS_PATTERN = /^~?1 in (?:([\d.,]+)(?: × |$))?(?:10([⁰¹²³⁴⁵⁶⁷⁸⁹]+))?$/;
const COMPARISON_PATTERN = /^(.+?)\s*(<=|>=|=|<|>)\s*(.+)$/;
const SUPERSCRIPT_DIGITS = "⁰¹²³⁴⁵⁶⁷⁸⁹";
const ORDERS_BY_OPERATOR = { "<": [-1], "<=": [-1, 0], "=": [0], ">=": [0, 1], ">": [1] };
const textCollator = new Intl.Collator("en", { numeric: true });

/** Return mantissa × 10^exponent as [sign, signed exponent, mantissa], which sorts even beyond the range of a double. */
function createNumberKey(mantissa, exponent) {
  const [digits, ownExponent] = mantissa.toExponential(14).split("e");
  const sign = Math.sign(mantissa);
  return [sign, sign * (Number(ownExponent) + exponent), Number(digits)];
}

/** Return the sort key of a number in any format of the report, or null for other text. */
function parseNumberKey(text) {
  if (text === "inf" || text === "-inf") {
    return [text === "inf" ? 2 : -2, 0, 0];
  }
  const complement = COMPLEMENT_PATTERN.exec(text);
  if (complement) {
    // The difference may round to 1, so a fourth element breaks the tie.
    const share = Number(complement[1]);
    return [...createNumberKey(1 - share, 0), -share];
  }
  const odds = ODDS_PATTERN.exec(text);
  if (odds) {
    const [, factor = "1", superscript = ""] = odds;
    const exponent = Number([...superscript].map((digit) => SUPERSCRIPT_DIGITS.indexOf(digit)).join(""));
    return createNumberKey(1 / Number(factor.replaceAll(",", "")), -exponent);
  }
  const number = NUMBER_PATTERN.exec(text);
  if (!number) {
    return null;
  }
  const [, digits, exponent = "0", percent] = number;
  const mantissa = Number(digits.replaceAll(",", ""));
  return Number.isFinite(mantissa) ? createNumberKey(mantissa, Number(exponent) - (percent ? 2 : 0)) : null;
}

/** Return whether `text` is a percentage, odds or a complement. */
function isShare(text) {
  return Boolean(NUMBER_PATTERN.exec(text)?.[3]) || ODDS_PATTERN.test(text) || COMPLEMENT_PATTERN.test(text);
}

/** Return the sign of the difference of two number keys. */
function compareNumberKeys(first, second) {
  const residual = (first[3] ?? 0) - (second[3] ?? 0);
  return Math.sign(first[0] - second[0] || first[1] - second[1] || first[2] - second[2] || residual);
}

/** Compare two cells for a sort in `direction`, 1 or -1. Numbers come before text in both directions. */
function compareCells(first, second, direction) {
  if (first.key && second.key) {
    return direction * compareNumberKeys(first.key, second.key);
  }
  if (first.key || second.key) {
    return first.key ? -1 : 1;
  }
  return direction * textCollator.compare(first.text, second.text);
}

/** Return the predicate on a row's cells for one term: a comparison such as "fitness > 3", or text to find. */
function parseFilterTerm(term, headers) {
  const [, header, operator, operand] = COMPARISON_PATTERN.exec(term) ?? [];
  const column = headers.indexOf(header);
  if (column < 0) {
    return (cells) => cells.some((cell) => cell.text.toLowerCase().includes(term));
  }
  const operandKey = parseNumberKey(operand);
  // A plain number is a percentage when it is compared with a share, so "basin > 5" matches 6.1%.
  const shareOperandKey = isShare(operand) ? operandKey : parseNumberKey(`${operand}%`) ?? operandKey;
  return (cells) => {
    const cell = cells[column];
    if (cell.key && operandKey) {
      const order = compareNumberKeys(cell.key, isShare(cell.text) ? shareOperandKey : operandKey);
      return ORDERS_BY_OPERATOR[operator].includes(order);
    }
    return operator === "=" && cell.text.toLowerCase() === operand;
  };
}

/** Add a filter above a table. Terms that "and" separates must all hold, in one of the parts that "or" separates. */
function addFilter(section, table, rows) {
  const headerCells = [...table.tHead.rows[0].cells];
  const headers = headerCells.map((cell) => cell.textContent.toLowerCase());
  const exampleHeader = headerCells.slice(1).find((cell) => cell.classList.contains("number"))?.textContent;
  const placeholder = exampleHeader ? `Filter: text, or ${exampleHeader} > 1` : "Filter";
  const input = createElement("input", { type: "search", placeholder, ariaLabel: "Filter the rows" });
  const status = createElement("output");
  input.addEventListener("input", () => {
    const parts = input.value.toLowerCase().split(" or ");
    const termsByPart = parts.map((part) => part.split(" and ").map((term) => term.trim()));
    const predicatesByPart = termsByPart.map((terms) => terms.map((term) => parseFilterTerm(term, headers)));
    for (const row of rows) {
      row.element.hidden = !predicatesByPart.some((predicates) => predicates.every((test) => test(row.cells)));
    }
    const matchCount = rows.filter((row) => !row.element.hidden).length;
    status.value = input.value ? `${formatCount(matchCount)} of the ${formatCount(rows.length)} listed rows` : "";
    const comparedHeaders = termsByPart.flat().map((term) => COMPARISON_PATTERN.exec(term)?.[1]);
    const unknownHeader = comparedHeaders.find((header) => header && !headers.includes(header));
    if (unknownHeader) {
      status.value += `. No column is named "${unknownHeader}"`;
    }
    resetTabStop(table);
  });
  section.querySelector(".scroll").before(createElement("div", { className: "toolbar" }, input, status));
}

/** Sort a table by a column when its header is activated, and reverse the order the next time. */
function addSorting(table, rows) {
  const headerCells = [...table.tHead.rows[0].cells];
  for (const [column, header] of headerCells.entries()) {
    header.addEventListener("click", () => {
      const direction = header.ariaSort === "ascending" ? -1 : 1;
      for (const cell of headerCells) {
        cell.ariaSort = null;
      }
      header.ariaSort = direction > 0 ? "ascending" : "descending";
      const sortedRows = rows.toSorted((first, second) =>
        compareCells(first.cells[column], second.cells[column], direction),
      );
      for (const row of sortedRows) {
        table.tBodies[0].append(row.element);
      }
      resetTabStop(table);
    });
  }
}

/** Return the buttons of the rows that pass the filter. */
function listRowButtons(table) {
  return [...table.querySelectorAll("tbody tr:not([hidden]) button")];
}

/** Make the first row the only one that the Tab key stops at. The arrow keys reach the others. */
function resetTabStop(table) {
  for (const [index, button] of listRowButtons(table).entries()) {
    button.tabIndex = index === 0 ? 0 : -1;
  }
}

/** Make the table of a section interactive. `selectItem` is called with the key of a row that is activated. */
function setUpTable(section, selectItem) {
  const table = section.querySelector("table");
  const rows = [...table.tBodies[0].rows].map((element) => {
    const cells = [...element.cells].map((cell) => {
      const text = cell.textContent;
      return { text, key: cell.classList.contains("policy") ? null : parseNumberKey(text) };
    });
    return { element, cells };
  });
  addSorting(table, rows);
  if (rows.length >= MIN_FILTERED_ROW_COUNT) {
    addFilter(section, table, rows);
  }
  resetTabStop(table);
  table.tBodies[0].addEventListener("click", (event) => {
    const row = event.target.closest("tr");
    if (row?.dataset.key) {
      row.querySelector("button").focus({ preventScroll: true });
      selectItem(row.dataset.key);
    }
  });
  table.tBodies[0].addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      event.preventDefault();
      const buttons = listRowButtons(table);
      buttons[buttons.indexOf(event.target) + step]?.focus();
    }
  });
}
