"""The option ``encoding``, in each command that reads a text file."""

ACCENTED_CSV = "policy,fitness\néa,1\néb,2\n"


def test_ingest_reports_line_of_invalid_byte(tmp_path, cli):
    (tmp_path / "table.csv").write_bytes(ACCENTED_CSV.encode() + b"\xff")
    result = cli("ingest", "table.csv")
    assert "Line 4 has the byte 0xff" in result.err
    assert "--encoding cp1252" in result.err


def test_ingest_applies_encoding(cli, write, warehouse):
    path = write(ACCENTED_CSV, "x.csv", "cp1252")
    assert cli("ingest", path, "--encoding", "cp1252").code == 0
    assert warehouse["x"].problem.space.alphabets == ("é", "ab")


def test_evaluate_applies_encoding(cli, write, warehouse):
    warehouse.ingest(write(ACCENTED_CSV, "x.csv"))
    path = write("éb\n", "policies.txt", "utf-16")
    assert "éb" in cli("evaluate", "x", path, "--encoding", "utf-16").out


def test_sql_applies_encoding(cli, write, warehouse):
    warehouse.ingest(write(ACCENTED_CSV, "x.csv"))
    path = write("SELECT 'é'", "query.sql", "cp1252")
    assert "é" in cli("sql", "-f", path, "--encoding", "cp1252").out


def test_sql_rejects_unknown_encoding(cli, write):
    path = write("SELECT 1", "query.sql")
    assert "names no text encoding" in cli("sql", "-f", path, "--encoding", "klingon").err
