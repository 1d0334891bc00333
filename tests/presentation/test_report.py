"""The content of the HTML report. ``test_browser`` tests its behaviour."""

import html
import re
from collections import defaultdict

import duckdb
import numpy as np
import pytest

from polyland import NK, Environment, Warehouse
from polyland.presentation.formatting import format_modality, list_notes
from polyland.presentation.number_formats import format_percent
from polyland.presentation.queries import format_query
from polyland.presentation.report.findings import build_findings
from polyland.presentation.report.tables import build_reference_tables
from tests.helpers import fetch_rows, read_view
from tests.presentation.helpers import HOSTILE_NAME, PAGE_PATTERNS, read_payload


def list_figure_kinds(path, only_open=False):
    return re.findall(r'data-kind="([a-z-]+)"' + (" open" if only_open else ""), path.read_text())


def list_queries(text):
    return [html.unescape(query) for query in re.findall(r"<code>(.*?)</code>", text, re.DOTALL)]


def get_group(item, title):
    (group,) = [group for group in item["groups"] if group["title"] == title]
    return group


@pytest.mark.parametrize(
    ("page_name", "expected_kinds"),
    [
        ("needle", ["distribution-log", "networks"]),
        ("rugged", ["lon", "histogram"]),
        ("summit", ["distribution-log", "networks"]),
        ("lattice", ["slice", "distribution-log"]),
        ("sampled", ["sampled-funnels"]),
        ("sweep", ["sweep"]),
    ],
)
def test_report_opens_on_figures_that_suit_landscape(write_page, page_name, expected_kinds):
    assert list_figure_kinds(write_page(page_name), only_open=True) == expected_kinds


def test_unimodal_report_has_sentence_instead_of_lon(write_page):
    assert {"lon", "funnels", "barriers"}.isdisjoint(list_figure_kinds(write_page("lattice")))
    assert "There is only one LONN, so" in write_page("lattice").read_text()


def test_constant_landscape_has_no_figure_and_no_library(warehouse, tmp_path):
    path = warehouse.ingest(np.zeros((2, 2)), "x").report(tmp_path / "page.html")
    assert list_figure_kinds(path) == []
    assert "BokehJS 3" not in path.read_text()


def test_page_with_graph_has_licence_of_library(write_page):
    assert "Redistribution and use in source and binary forms" in write_page("rugged").read_text()


@pytest.mark.filterwarnings("ignore::polyland.PolylandWarning")
@pytest.mark.parametrize("page_name", PAGE_PATTERNS)
def test_every_shown_query_runs_on_warehouse(report_warehouse, write_page, page_name):
    queries = list(dict.fromkeys(list_queries(write_page(page_name).read_text())))
    row_counts = [len(report_warehouse.sql(query).fetchall()) for query in queries]
    assert len(row_counts) > 1
    assert 0 not in row_counts


def test_shown_query_gives_nodes_of_graph_in_command(report_warehouse, write_page, cli):
    section = write_page("rugged").read_text().partition('data-kind="lon"')[2]
    result = cli("sql", "--format", "csv", "-w", report_warehouse.path, list_queries(section)[0])
    numbers = [int(line.split(",")[0]) for line in result.out.splitlines()[1:]]
    assert numbers == [node["number"] for node in read_payload(write_page("rugged"))["first"]["graphs"]["lon"]["nodes"]]


def test_overview_starts_with_metric_that_varies(warehouse, tmp_path):
    for best_fitness in (3, 4):
        warehouse.ingest(np.array([[0, 1], [2, best_fitness]]), f"x{best_fitness}", tags={"k": str(best_fitness)})
    charts = read_payload(warehouse.report("x*", tmp_path / "x.html"))["first"]["graphs"]
    assert [chart["metric"] for chart in charts[:2]] == ["best_fitness", "lonns"]


def test_query_of_exact_metrics_gives_no_sampled_row(warehouse):
    warehouse.ingest(NK(4, 1), "x")
    sections = build_reference_tables(warehouse.sample(NK(4, 1), "x", samples=10)._create_report_data(), is_brief=True)
    (query,) = sections[0].source.queries
    assert [row["metric"] for row in fetch_rows(warehouse.sql(query))] == [row[0] for row in sections[0].table.rows]


def test_lon_has_every_lonn(report_warehouse, write_page):
    nodes = read_payload(write_page("rugged"))["first"]["graphs"]["lon"]["nodes"]
    assert len(nodes) == report_warehouse[HOSTILE_NAME].summary().lonns > 10


def test_items_list_better_neighbours(report_warehouse, write_page):
    items = read_payload(write_page("rugged"))["first"]["items"]
    expected = defaultdict(list)
    for edge in read_view(report_warehouse[HOSTILE_NAME], "network_edges"):
        expected[edge["source"]].append(edge["target"])
    assert {
        source: get_group(items[f"network-{source}"], "Better neighbours")["numbers"] for source in expected
    } == expected


def test_item_lists_basins_by_attraction(report_warehouse, write_page):
    item = read_payload(write_page("rugged"))["first"]["items"]["network-100"]
    query = """
        SELECT attraction.network, probability FROM attraction JOIN members USING (landscape, policy_index)
        WHERE landscape = ? AND members.network = 100
    """
    (row,) = fetch_rows(report_warehouse.sql(query, [HOSTILE_NAME]))
    group = get_group(item, "Basins in which hill climbing ends")
    assert (group["numbers"], group["weights"]) == ([row["network"]], [format_percent(row["probability"])])


def test_partial_graph_says_so(write_page):
    entries = read_payload(write_page("rugged"))["first"]["graphs"]
    assert re.match(r"Part of the graph: \d+ of 128 networks", entries["networks"]["notes"][0])


def test_sampled_report_shows_caveat_and_optima(write_page):
    text = write_page("sampled").read_text()
    assert '<p class="caveat">The sampled LON is an estimate' in text
    assert "Sampled optima, an estimate" in text


def test_sampled_report_keeps_note_of_sink_strength(write_page):
    assert "Of the best sinks found, which may not be global" in write_page("sampled").read_text()


def test_many_landscapes_have_brief_articles(write_page):
    entries = read_payload(write_page("sweep"))["landscapes"]
    assert [len(entry["data"]["graphs"]) for entry in entries] == [1] * 8
    assert [entry for entry in entries if "<img alt" in entry["html"]] == []


def test_too_many_landscapes_have_only_overview(report_warehouse, tmp_path, monkeypatch):
    monkeypatch.setattr("polyland.presentation.html.page.MAX_ARTICLE_COUNT", 1)
    path = report_warehouse.report("sweep-3-*", tmp_path / "page.html")
    assert read_payload(path)["landscapes"] == []
    assert "has only the comparison" in path.read_text()


def test_overview_covers_landscapes_of_two_warehouses(warehouse, tmp_path, monkeypatch):
    monkeypatch.setattr("polyland.presentation.html.page.MAX_FULL_ARTICLE_COUNT", 0)
    first = warehouse.ingest(np.array([[0, 1], [2, 37.5]]), "x")
    second = Warehouse(tmp_path / "other").sample(NK(6), "x", samples=50)
    text = first.report(tmp_path / "page.html", second).read_text()
    assert re.findall(r"<td>(exact|estimated)</td>", text) == ["exact", "estimated"]
    assert text.count(">37.5<") == 1


@pytest.fixture
def minimised_summit(warehouse):
    return warehouse.ingest(np.array([[0, 5], [6, 1]]), "x", minimise=True, floor=2)


def test_minimised_summit_is_not_described_as_above_floor(minimised_summit):
    assert format_modality(minimised_summit.summary()).endswith("2 neutral networks at the floor or better.")


def test_minimised_summit_is_deepened_by_higher_floor(minimised_summit, monkeypatch):
    monkeypatch.setattr("polyland.store.manifest.Manifest.is_floor_automatic", True)
    report_data = minimised_summit._create_report_data()
    assert "A higher floor" in " ".join(list_notes(report_data.manifest, report_data.summary))


@pytest.fixture(scope="module")
def near_ties_page(tmp_path_factory):
    """Return the page of a table whose four levels are equal to twelve digits."""
    directory = tmp_path_factory.mktemp("near-ties")
    landscape = Warehouse(directory / "warehouse").ingest(1 + 1e-13 * np.array([[3, 0], [1, 2]]), "x", tolerance=0)
    return landscape.report(directory / "page.html")


def test_tables_have_column_of_levels_only_if_fitness_is_ambiguous(near_ties_page, write_page):
    assert "<button>level</button>" in near_ties_page.read_text()
    assert "<button>level</button>" not in write_page("rugged").read_text()


def test_items_of_equal_fitness_text_have_their_levels(near_ties_page):
    items = read_payload(near_ties_page)["first"]["items"]
    fields = [items[key]["fields"] for key in ("network-1", "network-2")]
    assert [(field["fitness"], field["level"]) for field in fields] == [("1", "1"), ("1", "2")]


def test_findings_do_not_round_neutrality_to_one(warehouse):
    # The only optimal pattern has 40 letters, so the neutrality is the double 1.
    next_states = np.tile(np.arange(41)[:, None], 4)
    next_states[:40, 0] += 1
    environment = Environment.from_arrays(next_states, 1, horizon=50, terminal=[40], minimise=True)
    statistics = dict(build_findings(warehouse.ingest(environment, "x")._create_report_data()).statistics)
    assert statistics["neutrality"].startswith("1 - ")


@pytest.mark.parametrize("smaller_size", [2**53, 10**400], ids=["2^53", "10^400"])
def test_listed_networks_include_largest_of_equal_doubles(smaller_size):
    connection = duckdb.connect()
    connection.execute(
        """
        CREATE TABLE networks AS
        SELECT 'x' AS landscape, network, network AS level, size_exact, size_exact::DOUBLE AS size, 0 AS share,
            0 AS fitness, 1 AS completing_share, false AS is_lonn, false AS is_global, '' AS representative
        FROM (VALUES (1, '1'), (2, ?), (3, ?)) AS sizes (network, size_exact)
        """,
        [str(smaller_size), str(smaller_size + 1)],
    )
    query = format_query("x", "summary/networks", ["networks"], network_count=1, lonn_count=1)
    assert [row["network"] for row in fetch_rows(connection.sql(query))] == [1, 3]


def test_unlisted_patterns_give_way_to_table_of_global_optima(warehouse, monkeypatch):
    monkeypatch.setattr("polyland.presentation.report_data._MAX_ENUMERATED_BEHAVIOURS", 1)
    report_data = warehouse.ingest("maze-2", route="records")._create_report_data()
    section, *_other_sections = build_reference_tables(report_data, is_brief=False)
    assert (section.table.title, section.table.headers) == ("Global optima", ("smallest policy",))
