"""Drives the report in Chromium, at phone and desktop widths."""

import os
import shutil
from importlib.resources import files
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.helpers import read_view
from tests.presentation.helpers import HOSTILE_NAME, HOSTILE_TEXT

VIEWPORTS = {"phone": {"width": 360, "height": 740}, "desktop": {"width": 1280, "height": 800}}
OFFLINE_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
LIST_CLIPPED_ELEMENTS = """() => {
    const pageWidth = document.documentElement.clientWidth;
    const elements = [...document.querySelectorAll("body *:not(svg *, .scroll *, select *)")];
    return elements.filter((element) => {
        const box = element.getBoundingClientRect();
        const hasHiddenText = !element.matches(".scroll") && element.scrollWidth > element.clientWidth + 1;
        return element.checkVisibility() && (box.left < 0 || box.right > pageWidth + 1 || hasHiddenText);
    }).map((element) => element.outerHTML.slice(0, 80));
}"""
LIST_CLIPPED_NODES = """() => [...document.querySelectorAll(".graph")].flatMap(({ graphView }) => {
    const frame = graphView.view.frame.bbox;
    return graphView.nodes.filter((node) => {
        const { x, y, radius } = graphView.projectNode(node);
        return !frame.contains(x - radius, y - radius) || !frame.contains(x + radius, y + radius);
    });
})"""


class ReportPage:
    """A browser tab that records its errors and its requests."""

    def __init__(self, context):
        self.page = context.new_page()
        self.errors = []
        self.requested_urls = []
        self.page.on("console", self._record_message)
        self.page.on("pageerror", self._record_error)
        self.page.on("dialog", self._record_error)
        self.page.on("request", lambda request: self.requested_urls.append(request.url))

    def _record_message(self, message):
        if message.type in ("error", "warning"):
            self.errors.append(message.text)

    def _record_error(self, error):
        self.errors.append(error.message)

    def load_file(self, path):
        self.page.goto(path.as_uri())
        self.page.wait_for_selector("article.ready")


@pytest.fixture(scope="module")
def context():
    executable = shutil.which(os.environ.get("POLYLAND_BROWSER", "chromium"))
    if executable is None and "POLYLAND_BROWSER" not in os.environ:
        pytest.skip("chromium is not on PATH. Install it, or set POLYLAND_BROWSER.")
    assert executable is not None, "POLYLAND_BROWSER names no executable."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=OFFLINE_FLAGS).new_context()


@pytest.fixture(scope="module")
def get_tab(context, write_page):
    """Return a function that gives the only tab of a page. A test undoes what later ones must not see."""
    tabs = {}

    def get_named_tab(page_name, device="desktop"):
        is_new = page_name not in tabs
        if is_new:
            tabs[page_name] = ReportPage(context)
        tab = tabs[page_name]
        tab.page.bring_to_front()  # A background tab draws only one frame a second.
        tab.page.set_viewport_size(VIEWPORTS[device])
        if is_new:
            tab.load_file(write_page(page_name))
        wait_until_drawn(tab.page)
        return tab

    yield get_named_tab
    assert [error for tab in tabs.values() for error in tab.errors] == []


def wait_until_drawn(page):
    page.wait_for_function("""() => [...document.querySelectorAll("article:not([hidden]) [open] .graph")].every(
        ({ graphView, clientWidth }) =>
            graphView?.view?.has_finished() && Math.abs(graphView.view.bbox.width - clientWidth) <= 1)""")


def read_graph(page, kind, expression):
    """Evaluate a JavaScript expression of ``view``, the ``GraphView`` of a figure."""
    graph = page.locator(f"article:not([hidden]) [data-kind={kind}] .graph")
    return graph.evaluate(f"({{ graphView: view }}) => {expression}")


def click_node(page, kind, index):
    position = read_graph(page, kind, f"view.projectNode(view.nodes[{index}])")
    page.locator(f"[data-kind={kind}] .plot").click(position={"x": position["x"], "y": position["y"]})


def read_x_range(page):
    return read_graph(page, "lon", "[view.figure.x_range.start, view.figure.x_range.end]")


def get_table(page, title):
    return page.locator(".table-section", has=page.get_by_role("heading", name=title, exact=True))


def read_column(table, index):
    return table.locator(f"tbody tr:not([hidden]) td:nth-child({index + 1})").all_text_contents()


@pytest.fixture(scope="module")
def lonns(report_warehouse):
    return [row for row in read_view(report_warehouse[HOSTILE_NAME], "networks") if row["is_lonn"]]


@pytest.mark.parametrize("device", VIEWPORTS)
@pytest.mark.parametrize("page_name", ["needle", "rugged", "summit", "lattice", "sweep"])
def test_expanded_page_is_unclipped_offline_and_error_free(get_tab, write_page, page_name, device):
    tab = get_tab(page_name, device)
    tab.page.evaluate("document.querySelectorAll('details').forEach((details) => { details.open = true; })")
    wait_until_drawn(tab.page)

    assert tab.page.evaluate(LIST_CLIPPED_ELEMENTS) == []
    assert tab.page.evaluate(LIST_CLIPPED_NODES) == []
    assert tab.errors == []
    assert [url for url in tab.requested_urls if not url.startswith("data:")] == [write_page(page_name).as_uri()]
    tab.page.evaluate(
        "document.querySelectorAll('.sql, footer details').forEach((details) => { details.open = false; })"
    )
    if "POLYLAND_SCREENSHOTS" in os.environ:
        tab.page.screenshot(path=Path(os.environ["POLYLAND_SCREENSHOTS"], f"{page_name}-{device}.png"), full_page=True)


def test_hostile_name_tag_and_factor_value_stay_text(get_tab):
    page = get_tab("rugged").page
    expect(page.locator("h1 .name")).to_have_text(HOSTILE_NAME)
    expect(page.locator("article > header")).to_contain_text(f"note={HOSTILE_TEXT}")
    expect(page.locator(".findings")).to_contain_text(HOSTILE_TEXT)
    expect(page.locator("img[src=x]")).to_have_count(0)


def test_click_on_node_selects_network_everywhere(get_tab, lonns):
    page = get_tab("rugged").page
    key = f"network-{lonns[2]['network']}"
    click_node(page, "lon", 2)
    expect(page.locator(".selection h2")).to_have_text(f"Network {lonns[2]['network']}")
    expect(page.locator(".selection .policy")).to_have_text(lonns[2]["representative"])
    expect(page.locator(".selection .values")).to_contain_text(f"g = {lonns[2]['representative'][-1]}")
    expect(get_table(page, "Local optima").locator("tr[aria-current]")).to_have_attribute("data-key", key)
    assert read_graph(page, "lon", "view.layers.selection.source.data.y") == [lonns[2]["fitness"]]


def test_neighbour_in_inspector_selects_it(get_tab):
    page = get_tab("rugged").page
    neighbour = page.locator(".selection section", has_text="Worse neighbours").get_by_role("button").first
    number = neighbour.text_content()
    neighbour.click()
    expect(page.locator(".selection h2")).to_have_text(f"Network {number}")


def test_keyboard_selects_row_and_then_next_node(get_tab, lonns):
    page = get_tab("rugged").page
    get_table(page, "Local optima").locator("th button").last.focus()
    for key in ("Tab", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".selection h2")).to_have_text(f"Network {lonns[1]['network']}")
    page.locator("[data-kind=lon] .plot").press("ArrowDown")
    expect(page.locator(".selection h2")).to_have_text(f"Network {lonns[2]['network']}")


def test_keyboard_zooms_pans_and_resets_graph(get_tab):
    page = get_tab("rugged").page
    plot = page.locator("[data-kind=lon] .plot")
    initial_start, initial_end = read_x_range(page)
    plot.press("+")
    zoomed_start, zoomed_end = read_x_range(page)
    assert zoomed_end - zoomed_start == pytest.approx((initial_end - initial_start) / 1.5)
    plot.press("Shift+ArrowRight")
    assert read_x_range(page)[0] > zoomed_start
    plot.press("0")
    assert read_x_range(page) == [initial_start, initial_end]


def test_pointer_pans_and_zooms_graph(get_tab):
    page = get_tab("rugged").page
    plot = page.locator("[data-kind=lon] .plot")
    initial_start, initial_end = read_x_range(page)
    plot.hover(position={"x": 400, "y": 100})
    box = plot.bounding_box()
    page.mouse.down()
    page.wait_for_timeout(400)  # Longer than the default threshold of a press.
    page.mouse.move(box["x"] + 300, box["y"] + 100, steps=3)
    page.mouse.up()
    assert read_x_range(page)[0] > initial_start
    page.keyboard.down("Control")
    page.mouse.wheel(0, -200)
    page.keyboard.up("Control")
    page.wait_for_function(
        "(span) => document.querySelector('[data-kind=lon] .graph').graphView.figure.x_range.span < span",
        arg=0.99 * (initial_end - initial_start),
    )
    page.locator("[data-kind=lon]").get_by_role("button", name="Reset").click()
    assert read_x_range(page) == [initial_start, initial_end]


def test_slider_hides_worse_nodes(get_tab, lonns):
    page = get_tab("rugged").page
    slider = page.locator("[data-kind=lon]").get_by_role("slider")
    slider.fill(str(len(lonns) - 3))
    assert read_graph(page, "lon", "view.layers.nodes.source.data.y") == [row["fitness"] for row in lonns[2::-1]]
    slider.fill("0")


def test_table_filters_by_comparison(get_tab, lonns):
    table = get_table(get_tab("rugged").page, "Local optima")
    table.get_by_role("searchbox").fill("fitness < 0.9")
    assert read_column(table, 0) == [str(row["network"]) for row in lonns if row["fitness"] < 0.9]
    table.get_by_role("searchbox").fill("")


def test_table_filter_reads_plain_number_as_percentage_beside_shares(get_tab):
    table = get_table(get_tab("rugged").page, "Local optima")
    table.get_by_role("searchbox").fill("basin > 5%")
    expected_networks = read_column(table, 0)
    table.get_by_role("searchbox").fill("basin > 5")
    assert read_column(table, 0) == expected_networks != []
    table.get_by_role("searchbox").fill("")


def test_tooltip_hides_when_graph_loses_focus(get_tab):
    plot = get_tab("rugged").page.locator("[data-kind=lon] .plot")
    plot.press("ArrowDown")
    expect(plot.locator(".tooltip")).to_be_visible()
    plot.blur()
    expect(plot.locator(".tooltip")).to_be_hidden()


def test_table_filters_by_either_comparison(get_tab, lonns):
    table = get_table(get_tab("rugged").page, "Local optima")
    table.get_by_role("searchbox").fill("fitness < 0.9 or fitness > 0.98")
    assert read_column(table, 0) == [str(row["network"]) for row in lonns if not 0.9 <= row["fitness"] <= 0.98]
    table.get_by_role("searchbox").fill("fitnes > 3")
    assert 'No column is named "fitnes"' in table.get_by_role("status").text_content()
    table.get_by_role("searchbox").fill("")


def test_table_sorts_shares_of_any_magnitude(get_tab, report_warehouse):
    table = get_table(get_tab("needle").page, "Neutral networks")
    shares = {str(row["network"]): row["share"] for row in read_view(report_warehouse["needle"], "networks")}
    table.get_by_role("button", name="share").click()
    assert [shares[number] for number in read_column(table, 0)] == sorted(shares.values())
    table.get_by_role("button", name="share").click()
    assert [shares[number] for number in read_column(table, 0)] == sorted(shares.values(), reverse=True)


@pytest.mark.parametrize("operand", [".9", "+0.9", "90 %"])
def test_table_filter_reads_any_notation_of_number(get_tab, lonns, operand):
    table = get_table(get_tab("rugged").page, "Local optima")
    table.get_by_role("searchbox").fill(f"fitness < {operand}")
    assert read_column(table, 0) == [str(row["network"]) for row in lonns if row["fitness"] < 0.9]
    table.get_by_role("searchbox").fill("")


def test_number_keys_order_neutralities_that_round_to_one(get_tab):
    script = files("polyland.presentation.html").joinpath("tables.js").read_text(encoding="utf-8")
    sort_function = f"""(texts) => {{
        {script}
        return texts.toSorted((first, second) => compareNumberKeys(parseNumberKey(first), parseNumberKey(second)));
    }}"""
    expected = ["0.5", "~1 - 1e-05", "1 - 1e-30", "1 - 1e-236", "1"]
    assert get_tab("needle").page.evaluate(sort_function, expected[::-1]) == expected


@pytest.mark.parametrize(("page_name", "kind"), [("summit", "distribution-log"), ("rugged", "histogram")])
def test_distribution_is_not_shrunk_on_phone(get_tab, page_name, kind):
    image = get_tab(page_name, "phone").page.locator(f"[data-kind={kind}] img")
    scale = image.evaluate("""async (image) => {
        await new Promise(requestAnimationFrame);
        await image.decode();
        return image.clientWidth / image.naturalWidth;
    }""")
    assert scale > 0.9


def test_selection_on_phone_opens_policy_on_map_until_escape(get_tab):
    page = get_tab("summit", "phone").page
    expect(page.locator(".inspector")).to_be_hidden()
    get_table(page, "Neutral networks at the floor or better").get_by_role("button", name="2", exact=True).click()
    expect(page.locator(".inspector .map")).to_be_in_viewport()
    expect(page.locator(".inspector .arrow")).to_have_count(11)
    assert page.evaluate(LIST_CLIPPED_ELEMENTS) == []
    page.keyboard.press("Escape")
    expect(page.locator(".inspector")).to_be_hidden()


def test_overview_filters_by_tag(get_tab):
    table = get_table(get_tab("sweep").page, "Features")
    table.get_by_role("searchbox").fill("k = 2")
    assert sorted(read_column(table, 0)) == ["sweep-2-0", "sweep-2-1"]
    table.get_by_role("searchbox").fill("")


def test_overview_charts_chosen_metric_against_hostile_tag(get_tab, report_warehouse):
    tab = get_tab("sweep")
    tab.page.locator("[name=metric]").select_option("fdc")
    tab.page.locator("[name=tag]").select_option("label")
    wait_until_drawn(tab.page)
    expected_rows = report_warehouse.sql("SELECT fdc FROM features WHERE landscape LIKE 'sweep-%' ORDER BY fdc")
    assert read_graph(tab.page, "sweep", "view.layers.nodes.source.data.y") == [
        fdc for (fdc,) in expected_rows.fetchall()
    ]
    assert tab.errors == []


def test_overview_opens_landscape_with_hostile_name_and_returns(get_tab):
    page = get_tab("sweep").page
    page.get_by_role("button", name=f"sweep-{HOSTILE_NAME}").click()
    expect(page.locator(".landscape.ready h1 .name")).to_have_text(f"sweep-{HOSTILE_NAME}")
    expect(page.locator("img[src=x]")).to_have_count(0)
    page.go_back()
    expect(page.get_by_role("heading", name="8 landscapes")).to_be_visible()
