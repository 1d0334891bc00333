"""A statement whose views are narrowed gives the rows of the same statement on plain tables, and reads fewer files."""

import json
from collections import Counter

import duckdb
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyland import Warehouse
from polyland.store.querying.restrictions import coarsen_ranges
from tests.helpers import fetch_column, fetch_value

pytestmark = pytest.mark.filterwarnings("ignore::polyland.PolylandWarning")

FROM_CLAUSES = (
    "policies p JOIN members m USING (landscape, policy_index)",
    "members m JOIN policies p ON p.landscape = m.landscape AND m.policy_index = p.policy_index",
    "policies p JOIN members m USING (policy_index)",
    "policies p LEFT JOIN members m ON m.landscape = p.landscape AND m.policy_index = p.policy_index + 1",
    "members m RIGHT JOIN policies p ON m.landscape = p.landscape AND m.policy_index = p.policy_index AND network = 1",
    "policies p ASOF JOIN members m ON m.landscape = p.landscape AND p.policy_index > m.policy_index",
    "policies AS p JOIN neighbours n USING (landscape, policy_index) "
    "JOIN members m ON m.landscape = n.landscape AND m.policy_index = n.neighbour_index",
)
texts = st.text("ABé", max_size=4) | st.sampled_from(["BA", "éAB", "A" * 45, "B" + "A" * 44])
indices = st.integers(-1, 28)
names = st.sampled_from(["two", "three", "gaps", "ranked", "absent"])
comparisons = st.one_of(
    st.builds("p.policy = '{}'".format, texts),
    st.builds("'{}' = policy".format, texts),
    st.builds("policy IN ('{}', '{}')".format, texts, texts),
    st.builds("policy LIKE '{}{}'".format, texts, st.sampled_from(["%", "_", "%A", "_B%"])),
    st.builds("starts_with(policy, '{}')".format, texts),
    st.builds("policy {} '{}'".format, st.sampled_from(["<", "<>", "ILIKE"]), texts),
    st.builds("{}.policy_index {} {}".format, st.sampled_from("pm"), st.sampled_from(["=", "<", ">=", "<>"]), indices),
    st.builds("{} {} m.policy_index".format, indices, st.sampled_from(["<", "<=", ">"])),
    st.builds("m.policy_index IN [{}, {}]".format, indices, indices),
    st.builds("m.policy_index BETWEEN {} AND {}".format, indices, indices),
    st.builds("{}.landscape = '{}'".format, st.sampled_from("pm"), names),
    st.builds("p.landscape IN ('{}', '{}')".format, names, names),
    st.just("m.network IS NULL"),
)
predicates = st.recursive(
    comparisons,
    lambda children: st.builds(
        str.format, st.sampled_from(["({} AND {})", "({} OR {})", "({} AND NOT {})"]), children, children
    ),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    """Return a warehouse whose spaces share letters, in different orders."""
    warehouse = Warehouse(tmp_path_factory.mktemp("tables"))
    warehouse.ingest(np.arange(9) // 4, "two", alphabet="éBA", length=2)
    warehouse.ingest(np.arange(27) // 5, "three", alphabet="AéB", length=3)
    warehouse.ingest({"policy": ["BAA", "BAB", "AAB", "AAA"], "fitness": [1, 1, 2, 2]}, "gaps", alphabet="BA")
    ranked_policies = ["A" * 45, "B" + "A" * 44, "Bé" + "A" * 43]
    warehouse.ingest({"policy": ranked_policies, "fitness": [1, 1, 2]}, "ranked", alphabet="ABé")
    return warehouse


@pytest.fixture(scope="module")
def plain_tables(tables):
    """Return a connection on which the views are copied to tables."""
    source = tables.connect()
    connection = duckdb.connect()
    for view_name in ("policies", "members", "neighbours"):
        connection.from_arrow(source.view(view_name).to_arrow_table()).to_table(view_name)
    return connection


@given(from_clause=st.sampled_from(FROM_CLAUSES), predicate=predicates)
def test_random_filter_gives_the_rows_of_plain_tables(tables, plain_tables, from_clause, predicate):
    query = f"SELECT 'é', p, m FROM {from_clause} WHERE {predicate}"
    assert Counter(map(str, tables.sql(query).fetchall())) == Counter(map(str, plain_tables.sql(query).fetchall()))


@pytest.mark.parametrize(
    "query",
    [
        "WITH policies AS (SELECT 'BA' AS policy) FROM policies WHERE policy = 'BA'",
        "FROM policies AS p(a, b, c, policy) WHERE policy = '1'",
        "SELECT main.policies.fitness FROM policies WHERE policy = 'BA'",
        'SELECT "P x".fitness FROM "POLICIES" /* é */ "P x" WHERE "p X".policy = \'BA\'',
        "FROM policies p WHERE EXISTS (FROM members WHERE p.policy = 'BA' AND policy_index = 3)",
        "FROM (SELECT 'BA' AS policy) ANTI JOIN policies ON fitness > 5 WHERE policy = 'BA'",
        "FROM (SELECT 'zz' AS policy) FULL JOIN policies USING (policy) WHERE policy = 'zz'",
        "SELECT count(*) FROM policies p JOIN neighbours n USING (landscape, policy_index) "
        "JOIN policies q ON q.landscape = n.landscape AND q.policy_index = n.neighbour_index "
        "JOIN members USING (landscape, policy_index) WHERE p.landscape = 'two' AND p.policy = 'BA'",
        "SELECT count(*) FROM members a CROSS JOIN (policies JOIN members USING (landscape)) WHERE landscape = 'two'",
        "SELECT count(*) FROM policies FULL JOIN members b USING (landscape), members a WHERE landscape = 'two'",
        "SELECT count(*) FROM policies NATURAL JOIN members b, members a WHERE policy_index = 1",
        "SELECT count(*) FROM policies p, members p WHERE p.policy = 'BA'",
        "FROM (SELECT 'TWO' COLLATE nocase AS landscape) JOIN members USING (landscape) WHERE landscape = 'TWO'",
        "FROM policies WHERE policy = 'ba' COLLATE nocase",
        "FROM policies WHERE policy_index = '3' AND landscape = 'two'",
        "FROM members WHERE policy_index < 99999999999999999999 AND policy_index > 9223372036854775807",
    ],
)
def test_unusual_query_gives_the_rows_of_plain_tables(tables, plain_tables, query):
    assert sorted(tables.sql(query).fetchall(), key=str) == sorted(plain_tables.sql(query).fetchall(), key=str)


def test_subquery_keeps_its_text_as_the_name_of_its_column(tables, plain_tables):
    query = "SELECT (SELECT count(*) FROM members WHERE landscape = 'two')"
    assert tables.sql(query).columns == plain_tables.sql(query).columns


def test_default_collation_applies_to_a_policy(tables):
    query = "SET default_collation = 'nocase'; SELECT count(*) FROM policies WHERE policy = 'ba'"
    assert fetch_value(tables.sql(query)) == 1


@pytest.fixture(scope="module")
def large_warehouse(tmp_path_factory):
    warehouse = Warehouse(tmp_path_factory.mktemp("large"))
    warehouse.ingest(np.arange(4**10) // 4**7, "large", alphabet="NESW", length=10)
    return warehouse


def count_largest_intermediate_rows(plan):
    return max([plan.get("intermediate_rows", 0), *map(count_largest_intermediate_rows, plan.get("children", []))])


@pytest.mark.parametrize(
    ("query", "parameters"),
    [
        ("FROM policies WHERE policy = 'ESNNWWNNES'", None),
        ("FROM policies WHERE policy IN ('ESNNWWNNES', 'WWWWWWWWWW')", None),
        ("FROM policies WHERE policy IN ?", [["ESNNWWNNES", "WWWWWWWWWW"]]),
        ("FROM policies WHERE policy LIKE 'ESNNWWN%' OR policy ^@ $prefix", {"prefix": "WWWWWWWW"}),
        ("FROM\xa0policies\xa0WHERE\xa0policy\xa0=\xa0'ESNNWWNNES'", None),
        ("FROM members WHERE policy_index IN (5, 900000)", None),
        ("FROM policies JOIN members USING (landscape, policy_index) WHERE policy = 'ESNNWWNNES'", None),
    ],
)
def test_filter_on_a_policy_skips_the_other_rows(large_warehouse, query, parameters):
    ((_, plan_json),) = large_warehouse.sql(f"EXPLAIN (ANALYZE, FORMAT json) {query}", parameters).fetchall()
    (plan,) = json.loads(plan_json)["operator"]
    assert 0 < count_largest_intermediate_rows(plan) < 4**9


def test_query_that_names_its_landscapes_reads_no_other_manifest(tables, monkeypatch):
    monkeypatch.delattr("polyland.store.catalog.Catalog.list_entries")
    query = "FROM networks JOIN landscapes USING (landscape) WHERE landscape = 'two'"
    assert fetch_column(tables.sql(query), "network") == [1, 2, 3]


def test_filter_that_matches_no_policy_still_reports_missing_records(paper):
    with pytest.raises(duckdb.Error, match="no records"):
        paper.sql("FROM policies WHERE landscape LIKE '%full' AND policy = 'x'").fetchall()


def test_mistyped_column_of_a_narrowed_view_gets_the_nearest_name(tables):
    with pytest.raises(duckdb.BinderException, match='Candidate bindings: "fitness"'):
        tables.sql("SELECT fitnes FROM policies WHERE policy = 'BA'")


def test_coarsen_ranges_closes_the_smallest_gaps():
    index_ranges = [range(1), range(2, 3), range(10, 11), range(13, 14), range(30, 31)]
    assert coarsen_ranges(index_ranges, 3) == [range(3), range(10, 14), range(30, 31)]
