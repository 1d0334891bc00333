// Expands the page's data, connects each article's graphs, tables and inspector, and navigates between articles.

/** Return the text that the script element `id` holds as Base64 of gzip. */
async function readCompressedText(id) {
  const binaryText = atob(document.getElementById(id).textContent);
  const bytes = Uint8Array.from({ length: binaryText.length }, (_, index) => binaryText.charCodeAt(index));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).text();
}

const PRESS_THRESHOLD_MILLISECONDS = 600_000;
let libraryPromise = null;

/** Run BokehJS, the first time that a graph needs it. */
function loadLibrary() {
  libraryPromise ??= readCompressedText("library").then((text) => {
    document.head.append(createElement("script", { text }));
    // By default, a pointer that rests for 300 ms makes a press, and then neither pans nor taps.
    Bokeh.require("core/ui_gestures").UIGestures.press_threshold = PRESS_THRESHOLD_MILLISECONDS;
  });
  return libraryPromise;
}

/** Call `callback` once, as soon as the details element `section` is open. */
async function runWhenOpen(section, callback) {
  if (section.open) {
    await callback();
  } else {
    section.addEventListener("toggle", callback, { once: true });
  }
}

/** Make the article of one landscape interactive. All its graphs and tables share one selection. */
async function setUpLandscape(article, data) {
  const inspector = article.querySelector(".inspector");
  const graphViews = [];
  let selectedKey = null;

  function showItem(key) {
    selectedKey = key;
    const selection = inspector.querySelector(".selection");
    const hadFocus = selection.contains(document.activeElement);
    selection.replaceChildren(...createInspectorContent(key, data, selectItem));
    inspector.scrollTop = 0;
    if (hadFocus) {
      selection.focus({ preventScroll: true });
    }
    for (const row of article.querySelectorAll("tr[data-key]")) {
      row.ariaCurrent = row.dataset.key === key ? "true" : null;
    }
    for (const view of graphViews) {
      view.setSelection(key);
    }
  }

  function selectItem(key) {
    showItem(key);
    inspector.classList.add("open");
  }

  function describeNode(node) {
    return `${node.key.replace("-", " ")}: fitness ${node.value}`;
  }

  for (const section of article.querySelectorAll(".table-section")) {
    setUpTable(section, selectItem);
  }
  if (inspector) {
    showItem(Object.keys(data.items)[0]);
    inspector.querySelector(".close").addEventListener("click", () => inspector.classList.remove("open"));
    article.addEventListener("keydown", (event) => {
      if (event.key === "Escape") {
        inspector.classList.remove("open");
      }
    });
  }
  for (const section of article.querySelectorAll(".figure-section:has(.graph)")) {
    await runWhenOpen(section, async () => {
      await loadLibrary();
      const graph = data.graphs[section.dataset.kind];
      const view = new GraphView(section.querySelector(".graph"), graph, selectItem, describeNode);
      view.setSelection(selectedKey);
      graphViews.push(view);
      await view.show();
    });
  }
}

/** Make the comparison of several landscapes interactive. */
async function setUpOverview(article, data, hasArticles) {
  function openLandscape(key) {
    if (hasArticles) {
      location.hash = key;
    }
  }

  setUpTable(article.querySelector(".table-section"), openLandscape);
  const section = article.querySelector(".figure-section");
  if (!section) {
    return;
  }
  await loadLibrary();
  const metricSelect = section.querySelector("[name=metric]");
  const tagSelect = section.querySelector("[name=tag]");
  let view = null;

  async function showChart() {
    const metricCharts = data.graphs.filter((chart) => chart.metric === metricSelect.value);
    const chart = metricCharts.find((chart) => chart.tag === tagSelect.value) ?? metricCharts[0];
    tagSelect.value = chart.tag;
    section.querySelector("figcaption").textContent = chart.caption;
    const describeNode = (node) => `${data.names[node.number - 1]}: ${node.value}`;
    view?.dispose();
    view = new GraphView(section.querySelector(".graph"), chart, openLandscape, describeNode);
    await view.show();
  }

  for (const select of [metricSelect, tagSelect]) {
    const values = new Set(data.graphs.map((chart) => chart[select.name]));
    select.append(...[...values].map((value) => new Option(value, value)));
    select.addEventListener("change", showChart);
  }
  await showChart();
}

const payload = JSON.parse(await readCompressedText("payload"));
const mainElement = document.querySelector("main");
const firstArticle = mainElement.querySelector("article");
const articleByEntry = new Map();
let isFirstArticleSetUp = false;

/** Show the article that the URL's fragment names, creating it on first use. */
async function showCurrentArticle() {
  const entry = payload.landscapes[Number(location.hash.replace("#landscape-", "")) - 1];
  const isNewEntry = entry && !articleByEntry.has(entry);
  if (isNewEntry) {
    // The templates have escaped this HTML.
    mainElement.insertAdjacentHTML("beforeend", entry.html);
    articleByEntry.set(entry, mainElement.lastElementChild);
  }
  const currentArticle = articleByEntry.get(entry) ?? firstArticle;
  for (const article of mainElement.children) {
    article.hidden = article !== currentArticle;
  }
  document.querySelector("nav").hidden = !entry;
  if (articleByEntry.size) {
    scrollTo(0, 0);
    currentArticle.querySelector("h1").focus({ preventScroll: true });
  }

  if (isNewEntry) {
    await setUpLandscape(currentArticle, entry.data);
  } else if (!entry && !isFirstArticleSetUp) {
    isFirstArticleSetUp = true;
    const setUpArticle = firstArticle.classList.contains("overview") ? setUpOverview : setUpLandscape;
    await setUpArticle(firstArticle, payload.first, payload.landscapes.length > 0);
  }
  currentArticle.classList.add("ready");
}

addEventListener("hashchange", showCurrentArticle);
await showCurrentArticle();
