"""Times ad hoc SQL: look-ups in a large landscape, joins over many small ones, sweeps, and a large warehouse."""

import math
import shutil
import statistics
import sys
import threading
from contextlib import suppress
from functools import partial

import duckdb
import numpy as np
import pexpect

from benchmarks.inputs import generate_nk_table, write_text_file
from benchmarks.measure import (
    create_temporary_directory,
    print_header,
    print_row,
    print_timing,
    run_command,
    run_for_median,
    time_call,
)
from polyland import Warehouse

REPEAT_COUNT = 5
PLAN_TIMEOUT_SECONDS = 10
ROOM_MAP = "S#...\n.....\n....o\n"
"""14 free cells, so 4^14 policies."""
CHEESE_MAP = "view: 4\nstart: any\nhorizon: 30\n.....\n.#.#.\n.#G#.\n"
NEIGHBOUR_QUERY = """
    SELECT entry, letter, neighbour.policy, neighbour.fitness
    FROM policies AS origin
    JOIN neighbours USING (landscape, policy_index)
    JOIN policies AS neighbour ON neighbour.landscape = origin.landscape AND neighbour.policy_index = neighbour_index
    WHERE origin.landscape = 'room' AND origin.policy = ?
"""
NETWORK_QUERY = """
    SELECT network FROM policies JOIN members USING (landscape, policy_index) WHERE landscape = 'room' AND policy = ?
"""
JOIN_QUERY = """
    SELECT move.landscape, avg((neighbour.fitness > origin.fitness)::INT)
    FROM neighbours AS move
    JOIN policies AS origin USING (landscape, policy_index)
    JOIN policies AS neighbour ON neighbour.landscape = move.landscape AND neighbour.policy_index = neighbour_index
    GROUP BY ALL
"""


def time_query(run_query, query, *parameters):
    """Return the median seconds to run a query and fetch its rows."""
    timings = []
    for _ in range(REPEAT_COUNT):
        seconds, _ = time_call(lambda: run_query(query, *parameters).fetchall())
        timings.append(seconds)
    return statistics.median(timings)


def draw_policies(count, length):
    """Return seeded random policies over the alphabet NESW."""
    letters = np.random.default_rng(1).choice(list("NESW"), (count, length))
    return ["".join(row) for row in letters]


def time_lookups():
    """Print the section ``lookups``."""
    with create_temporary_directory() as directory:
        warehouse = Warehouse(directory)
        space = warehouse.ingest(ROOM_MAP, "room", route="records").problem.space
        warehouse.ingest("gridworld-full")
        policies = draw_policies(10_000, 14)
        policy = policies[0]
        long_policies = draw_policies(100_000, 270)
        room_query = "FROM policies WHERE landscape = 'room' AND "
        macro_query = "SELECT get_fitness('{}', policy) FROM unnest(?) AS requests(policy)"
        cases = [
            ("4^14: one policy by its index", f"{room_query} policy_index = ?", [space.parse_index(policy)]),
            ("by its text", f"{room_query} policy = ?", [policy]),
            ("100 policies by their text", f"{room_query} policy IN ?", [policies[:100]]),
            ("a prefix of 8 letters", f"{room_query} policy LIKE ?", [f"{policy[:8]}%"]),
            ("a policy's neighbours, with their fitness", NEIGHBOUR_QUERY, [policy]),
            ("its network", NETWORK_QUERY, [policy]),
            ("`entries`", "FROM entries WHERE landscape = 'room'", []),
            ("`get_fitness` of 10,000 policies", macro_query.format("room"), [policies]),
            ("4^270: `entries`", "FROM entries WHERE landscape = 'gridworld-full'", []),
            ("`get_fitness` of 10,000 policies", macro_query.format("gridworld-full"), [long_policies[:10_000]]),
            ("of 100,000", macro_query.format("gridworld-full"), [long_policies]),
        ]
        print_header("query", "time")
        for label, query, parameters in cases:
            print_row(label, f"{time_query(warehouse.sql, query, parameters):.2f} s")


def time_best_plan(connection):
    """Return the seconds of the join on plain tables: in DuckDB's own order or in the written one, whichever is faster.

    On some plain tables DuckDB first joins the two ``policies`` on ``landscape`` alone, and takes 100 times as long.
    """
    planned_seconds = math.inf
    timer = threading.Timer(PLAN_TIMEOUT_SECONDS, connection.interrupt)
    timer.start()
    with suppress(duckdb.InterruptException):
        planned_seconds = time_query(connection.sql, JOIN_QUERY)
    timer.cancel()
    connection.execute("SET disabled_optimizers = 'join_order'")
    return min(planned_seconds, time_query(connection.sql, JOIN_QUERY))


def compare_joins():
    """Print the section ``joins``."""
    print_header("300 landscapes of", "plain tables", "`connect()`", "ratio", "`Warehouse.sql`", "ratio")
    for length in (8, 10, 12):
        with create_temporary_directory() as directory:
            warehouse = Warehouse(directory)
            for seed in range(300):
                warehouse.ingest(generate_nk_table(length, seed=seed), f"nk-{seed}")
            plain_connection = warehouse.connect()
            for view_name in ("policies", "neighbours"):
                plain_connection.execute(f"CREATE TEMP TABLE {view_name} AS FROM {view_name}")
            plain_seconds = time_best_plan(plain_connection)
            cells = []
            for run_query in (warehouse.connect().sql, warehouse.sql):
                seconds = time_query(run_query, JOIN_QUERY)
                cells += [f"{seconds:.2f} s", f"{seconds / plain_seconds:.1f}x"]
            print_row(f"{2**length:,} policies", f"{plain_seconds:.2f} s", *cells)


def time_sweeps():
    """Print the section ``sweeps``."""
    print_header("slips of the cheese maze", "`ingest --sweep`", "`analyse`", "`plot`", "in all")
    for slip_count in (30, 300):
        with create_temporary_directory() as directory:
            map_path = directory / "cheese.txt"
            write_text_file(map_path, CHEESE_MAP)
            slips = ",".join(f"{0.3 * number / slip_count:.3f}" for number in range(slip_count))
            run = partial(run_command, directory / "warehouse")
            results = [
                run("ingest", map_path, "--sweep", f"slip={slips}"),
                run("analyse", "cheese-*"),
                run("plot", "cheese-*", "sweep", "--metric", "fdc", "-o", directory / "slip.png"),
            ]
            timings = [result.seconds for result in results]
            print_row(slip_count, *(f"{seconds:.1f} s" for seconds in [*timings, sum(timings)]))


def time_prompt(warehouse_directory):
    """Return the seconds from the start of ``shell`` to its prompt, in a pseudo-terminal."""
    arguments = ["-m", "polyland", "shell", "-w", str(warehouse_directory)]
    with pexpect.spawn(sys.executable, arguments) as shell:
        seconds, _ = time_call(shell.expect_exact, "polyland>")
        shell.sendeof()
        shell.expect(pexpect.EOF)
    return seconds


def time_many_landscapes():
    """Print the section ``many``."""
    with create_temporary_directory() as directory:
        warehouse = Warehouse(directory)
        for seed in range(100):
            landscape = warehouse.ingest(generate_nk_table(8, seed=seed), f"nk-{seed}", tags={"seed": seed})
            landscape.analyse()
        for number in range(100, 3000):
            shutil.copytree(directory / f"nk-{number % 100}", directory / f"nk-{number}")

        print_header("3,000 analysed landscapes", "time", "memory")
        prompt_seconds = statistics.median(time_prompt(directory) for _ in range(REPEAT_COUNT))
        print_row("`shell`, to its prompt", f"{prompt_seconds:.2f} s", "")
        for label, arguments in [
            ("`sql 'FROM features'`, as CSV", ["sql", "FROM features", "--format", "csv"]),
            ("`sql`, the networks of one landscape", ["sql", "FROM networks WHERE landscape = 'nk-7'"]),
            ("`list`", ["list"]),
            ("`schema`", ["schema"]),
        ]:
            print_timing(label, run_for_median(run_command, directory, *arguments))
