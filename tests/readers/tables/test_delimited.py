"""Delimited text: its dialects, its header, and the errors that cite its rows."""

import gzip

import pytest

from polyland import PolylandError, SourceError
from tests.readers.tables.helpers import CLEAN_CSV, get_fitness_by_policy, load_problem

CSV_WITH_NOTE_COLUMN = CLEAN_CSV.replace("fitness", "fitness,note")
UTF8_DIALECTS = {
    "semicolons and decimal commas": CLEAN_CSV.replace(",", ";").replace(".", ","),
    "padded pipes": CLEAN_CSV.replace(",", " | "),
    "carriage returns": CLEAN_CSV.replace("\n", "\r"),
    "empty rows": CLEAN_CSV.replace("\n", "\n\n,\n  \n"),
    "trailing separators": CLEAN_CSV.replace("\n", ",\n").replace("fitness,", "fitness"),
    "omitted last cells": CSV_WITH_NOTE_COLUMN.replace("1.5", "1.5,re-run"),
    "padded header": CLEAN_CSV.replace("policy,fitness", ' "POLICY" , Fitness '),
    "synonyms and unicode minus": CLEAN_CSV.replace("policy,fitness", "Sequence,Return").replace("-", "−"),
    "quoted decimal commas": CLEAN_CSV.replace("1.5", '"1,5"').replace("0.25", '"0,25"'),
    "multi-line note": CSV_WITH_NOTE_COLUMN.replace("1.5", '1.5,"two\nlines, here"'),
    "no header": CLEAN_CSV.replace("policy,fitness\n", ""),
    "plural header": CLEAN_CSV.replace("policy,fitness", "Variants,Scores"),
    "separator directive": "sep=;\n" + CLEAN_CSV.replace(",", ";"),
}


def assert_is_clean_table(table):
    assert table.space.alphabets == ("01", "012")
    assert table.present_indices.tolist() == [0, 1, 3, 5]
    assert table.fitness.tolist() == [1.5, -2, 0.25, 3000]


@pytest.mark.parametrize("text", UTF8_DIALECTS.values(), ids=UTF8_DIALECTS.keys())
def test_read_accepts_csv_dialect(load_csv, text):
    assert_is_clean_table(load_csv(text, encoding="utf-8"))


@pytest.mark.parametrize(
    ("text", "encoding", "file_name"),
    [
        pytest.param(CLEAN_CSV.replace(",", "\t").replace("\n", "\r\n"), "utf-16", "t.txt", id="utf-16 tabs"),
        pytest.param(CLEAN_CSV.replace(",", "\t").replace(".", ","), "utf-8-sig", "t.TSV", id="byte order mark"),
        pytest.param(CLEAN_CSV.replace(",", "   "), "utf-8", "t.dat", id="aligned columns"),
        pytest.param("Policy fitness, mesuré à 20°C\n\n" + CLEAN_CSV, "cp1252", "t.csv", id="cp1252 title"),
        pytest.param(CLEAN_CSV + "02,\n11,N/A\n00,NaN\n11,na", "utf-8", "t.txt", id="missing values"),
    ],
)
def test_read_accepts_encoding_and_suffix(write, text, encoding, file_name):
    assert_is_clean_table(load_problem(write(text, file_name, encoding), encoding=encoding))


@pytest.mark.parametrize("separator", [";", "\t", "|", " "])
def test_read_accepts_decimal_commas_without_header(load_csv, separator):
    text = "00;1,5\n01;2,5\n10;2,5\n11;0,5\n".replace(";", separator)
    assert get_fitness_by_policy(load_csv(text)) == {"00": 1.5, "01": 2.5, "10": 2.5, "11": 0.5}


@pytest.mark.parametrize("text", ["00;1\n01;2,5\n", "Run 7\n\n00;1\n01;2,5\n", "00 1\n01 2,5\n"])
def test_read_accepts_integer_above_decimal_commas_without_header(load_csv, text):
    assert get_fitness_by_policy(load_csv(text)) == {"00": 1, "01": 2.5}


def test_read_keeps_policy_that_spells_a_column_name(load_csv):
    table = load_csv("VDGV,1\nVDGS,2\nSEQS,3\nWWLG,4\n")
    assert get_fitness_by_policy(table) == {"VDGV": 1, "VDGS": 2, "SEQS": 3, "WWLG": 4}


def test_read_rejects_data_row_above_header(load_csv):
    with pytest.raises(SourceError, match="Row 1 looks like a policy and its fitness, but it is above the header"):
        load_csv("00,1\npolicy,fitness\n01,2\n10,3\n")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "empty"),
        ("policy,fitness\n", {}, "no rows"),
        ("AA 9\nAC\t2\nCA\t3\n", {}, "Row 1 has another separator than row 2"),
        ("Run 5\nAAA 1\nAAC 2\n", {}, "can be a title or a policy"),
        ("00,1.5\n01,2", {"policy_column": "00", "fitness_column": "1.5"}, "not headers"),
        ("a,b\n00,1\n01,2", {}, "'a', 'b'.*policy_column= and fitness_column="),
        ("policy,score,reward\n00,1,2\n01,1,2", {}, "Several columns.*fitness_column="),
        ('policy,fitness,note\n00,1,"a\n01,2,b\n10,3,c\n', {"alphabet": "01"}, "Row 2 opens a quote"),
        ('policy\tfitness\tnote\n00\t1\tnew\n01\t2\t"\n10\t3\t"\n11\t4\tend\n', {}, "Row 3 opens a quote"),
        ("policy,fitness,\n00,1,5\n01,1,7\n", {}, "Row 2 has 3 cells.*decimal comma"),
        (CLEAN_CSV + "11,4,5", {}, "Row 6 has 3 cells"),
    ],
)
def test_read_rejects_invalid_layout(load_csv, text, options, message):
    with pytest.raises(PolylandError, match=message):
        load_csv(text, **options)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("Title\n\n" + CLEAN_CSV + "11,lost", {}, "Row 8: the fitness 'lost'"),
        ("policy,fitness\n0,\n1,NA", {}, "No row has a fitness"),
        (CLEAN_CSV + "11,1e999", {}, "Row 6.*sized from"),
        (CLEAN_CSV + "11,1e-400", {}, "Row 6.*sized from"),
        (CLEAN_CSV + '11,"1,5"', {}, "Row 6.*decimal mark"),
        ("policy\tfitness\n0\t1,234\n1\t7", {}, "Row 2.*decimal or thousands"),
        ("policy;fitness\n0;1.234\n1;7", {}, "Row 2.*decimal or thousands"),
        (CLEAN_CSV, {"set": {"decimal": ","}}, "Row 2.*decimal mark"),
        ("policy,fitness\n0,9007199254740993\n1,9007199254740992", {}, "15th digit"),
    ],
)
def test_read_rejects_invalid_fitness(load_csv, text, options, message):
    with pytest.raises(PolylandError, match=message):
        load_csv(text, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"length": 0}, "length= must be at least 1"),
        ({"minimise": "no"}, "True or False"),
        ({"neighbourhood": "turn"}, "needs alphabet="),
        ({"horizon": 4}, "horizon= does not apply"),
    ],
)
def test_read_rejects_invalid_option(load_csv, options, message):
    with pytest.raises(PolylandError, match=message):
        load_csv(CLEAN_CSV, **options)


def test_decimal_setting_allows_thousands_separators(load_csv):
    table = load_csv('policy,fitness\n0,"1,234.5"\n1,7', set={"decimal": "."})
    assert table.fitness.tolist() == [1234.5, 7]


def test_column_options_ignore_letter_case(load_csv):
    table = load_csv("x,y\n1,1\n0,2", policy_column="X", fitness_column="y")
    assert table.fitness.tolist() == [2, 1]


@pytest.fixture
def gzip_path(tmp_path, sample_frame):
    path = tmp_path / "compressed.CSV.gz"
    path.write_bytes(gzip.compress(sample_frame.to_csv(index=False).encode()))
    return path


def test_ingest_decompresses_gzip(cli, warehouse, gzip_path, sample_frame):
    assert cli("ingest", gzip_path.name).code == 0
    assert warehouse["compressed"].problem.digest == load_problem(sample_frame).digest


def test_ingest_rejects_truncated_gzip(cli, gzip_path):
    gzip_path.write_bytes(gzip_path.read_bytes()[:-20])
    assert "not a readable" in cli("ingest", gzip_path.name).err
