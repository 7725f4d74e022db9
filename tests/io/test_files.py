"""Files as people save them. Each test runs both row by row and in bulk."""

import datetime as dt
import gzip
import io
import sys

import numpy as np
import openpyxl
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading import read

from basisfit._errors import BasisfitError
from basisfit.io import reader, storage
from basisfit.io.batch import Kind
from basisfit.io.file import File
from basisfit.rows.files import parquet
from basisfit.rows.files import text as reading
from basisfit.rows.opening import open_source

CLEAN = "t,v\n1,0.5\n2,760\n3,-1234.5\n"
VALUES = {"t": [1, 2, 3], "v": [0.5, 760, -1234.5]}


@pytest.fixture(params=["rows", "bulk", "streamed"])
def opened(request, tmp_path, monkeypatch):
    if request.param != "rows":
        monkeypatch.setattr(reader, "BULK_BYTES", 1)
    if request.param == "streamed":
        monkeypatch.setattr(storage, "BLOCK_BYTES", 64)
        monkeypatch.setattr(reading, "HELD_BYTES", 0)
        monkeypatch.setattr(reading, "ROWS_PER_BATCH", 16)

    def open_text(content, wanted="t v", **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        wanted = dict.fromkeys(wanted.split()) if isinstance(wanted, str) else wanted
        return open_source(File(path, **options), wanted, others=not wanted)

    return open_text


@pytest.fixture
def in_bulk_to_the_end(monkeypatch):
    monkeypatch.setattr(reader, "_TAIL_LINES", 1)


pytestmark = pytest.mark.usefixtures("in_bulk_to_the_end")


def notes(source):
    assert {note.code for note in source.notes} <= {"reading"}
    return " ".join(note.message for note in source.notes)


def one_column(cells, separator="\t"):
    return "".join(f"{row}{separator}{cell}\n" for row, cell in [("t", "v"), *enumerate(cells)])


SPELLINGS = {
    "semicolons": (CLEAN.replace(",", ";"), ""),
    "tabs": (CLEAN.replace(",", "\t"), ""),
    "pipes": (CLEAN.replace(",", " | "), ""),
    "aligned": ("  t      v\n  1     .5\n  2   760.\n  3\t-1.2345D+03\n", ""),
    "crlf": (CLEAN.replace("\n", "\r\n"), ""),
    "cr": (CLEAN.replace("\n", "\r"), ""),
    "no-final-newline": (CLEAN.strip(), ""),
    "blank-rows": ("\n\nt,v\n\n1,0.5\n,\n2,760\n  \n3,-1234.5\n,\n\n", ""),
    "trailing-separators": (CLEAN.replace("\n", ",\n"), ""),
    "trailing-separators-below": ("t,v\n1,0.5,\n2,760,\n3,-1234.5,\n", ""),
    "spaces-and-quotes": (' "t" , "v"\n1 , 0.5\n"2", "760" \n3,"-1,234.5"\n', ""),
    "commented-header": ("# t v\n1 0.5\n2 760\n3 -1234.5\n", ""),
    "declared-separator": ("sep=;\n" + CLEAN.replace(",", ";"), ""),
    "bom": (CLEAN.encode("utf-8-sig"), ""),
    "utf-16": (CLEAN.encode("utf-16"), ""),
    "utf-32": (CLEAN.encode("utf-32"), ""),
    "padded-with-zeros": (CLEAN + "\0" * 50, ""),
    "markdown": ("| t | v |\n|---|--:|\n| 1 | 0.5 |\n| 2 | 760 |\n| 3 | -1234.5 |\n", None),
    "database": (" t | v\n---+---\n 1 | 0.5\n 2 | 760\n 3 | -1234.5\n(3 rows)\n", "(3 rows)"),
    "r-row-names": ('"t" "v"\n"1" 1 0.5\n"2" 2 760\n"3" 3 -1234.5\n', "numbers the rows"),
    "other-comments": ("t v\n1 0.5\n% a pause\n2 760\n; on\n3 -1234.5\n", "from line 3"),
    "sections": (CLEAN.replace("2,", "Total,0.5\n\nRun 2\nt,v\n2,"), "line 3 ('Total, 0.5')"),
    "gzip": (gzip.compress(CLEAN.encode(), mtime=0), ""),
    "accountants": ("t,v\n1,0.5\n2,７６０\n3,(1 234.5)\n", ""),
    "ruled": ("t,v\n----,----\n1,0.5\n----,----\n2,760\n3,-1234.5\n", None),
    "decimal-commas": ("t;v\n1;0,5\n2;760\n3;−1.234,5\n", "decimal comma"),
    "units-in-cells": ("t,v\n1,0.5 kg\n2,760 kg\n3,-1234.5 kg\n", "'kg' was dropped"),
    "title": ('v\n"Run 7, 12" pipe\nRows,3\n\n' + CLEAN, "3 lines above"),
    "two-row-header": ("Time,Reading\n" + CLEAN, "1 line above"),
    "units-row": (CLEAN.replace("v\n", "v\ns,m/s2\n"), "line 2 ('s, m/s2')"),
    "comments": (CLEAN.replace("2,", "# paused\n#9,9\n2,"), "from line 3"),
    "repeated-header": (CLEAN.replace("2,", "t,v\n2,"), "repeated headers"),
    "totals": (CLEAN + "Total,-474\n", "line 5 ('Total, -474')"),
    "footer": (CLEAN + "\nSource: a lab, 2020\nEnd\n", "line 6"),
    "notes-beside": ("t,v,,\n1,0.5,,\n2,760,,check\n3,-1234.5,,\n", "beside the table"),
    "row-numbers-and-footer": (",t,v\n0,1,0.5\n1,2,760\n2,3,-1234.5\n\nEnd\n", "numbers the rows"),
    "row-numbers": (",t,v\n0,1,0.5\n1,2,760\n2,3,-1234.5\n", "numbers the rows"),
}


@pytest.mark.parametrize("wanted", ["v", ""])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_clean_result(opened, spelling, wanted):
    content, remark = SPELLINGS[spelling]
    source = opened(content, wanted)
    assert read(source) == VALUES
    if remark is not None:
        assert remark in notes(source) if remark else notes(source) == ""


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1,234", "2,5"], {}, [1.234, 2.5]),
        (["1,234", "2,345,678"], {}, [1234, 2345678]),
        (["1.234", "2.345.678"], {}, [1234, 2345678]),
        (["1.234", "2.345"], {}, [1.234, 2.345]),
        (["1.234", "2"], {"decimal": ","}, [1234, 2]),
        (["1,234", "2"], {"decimal": "."}, [1234, 2]),
        (["1'234.5", "12,34,567", "5-"], {}, [1234.5, 1234567, -5]),
        (["$1.50", "-$2", "0"], {}, [1.5, -2, 0]),
        (["1", "NA", "n/a", "#DIV/0!", "", "NaN", "-inf"], {}, [1, *[None] * 5, -np.inf]),
        (["1", "-999.0", "<LOD", "NA"], {"na": ["-999", "<LOD"]}, [1, None, None, None]),
        (["$ -", "$   5.00", "$ (6.50)"], {}, [0, 5, -6.5]),
        (["USD 5", "USD -6"], {}, [5, -6]),
        (["R$ 5,5", "R$ 6"], {}, [5.5, 6]),
        (["1", "#WERT!", "Err:502", "1.#QNAN"], {}, [1, None, None, None]),
        (["12:00 AM", "6:00 PM", "1 days 06:00:00"], {}, [0, 0.75, 1.25]),
        (["1970-01-02 07:00 CET", "1970-01-02 01:00 EST"], {}, [1.25, 1.25]),
        (["1970-01-02 07:00 GMT+1", "1970-01-02 14:00 +0800 CST"], {}, [1.25, 1.25]),
        (["Fri Jan  2 06:00:00 1970", "1970-01-02_06:00", "19700102T060000"], {}, [1.25] * 3),
        (["Fri Jan  2 06:00:00 UTC 1970", "02/Jan/1970:07:00:00 +0100"], {}, [1.25] * 2),
        (["Mar-70", "Q2 1970", "1970M02", "1970年1月3日"], {}, [59, 90, 31, 2]),
        (["TRUE", "false"], {}, [1, 0]),
        (["1999", "2000", "2001"], {}, [1999, 2000, 2001]),
        (["06:00", "36:00:00"], {}, [0.25, 1.5]),
        (["19700102", "19700103", "19700201"], {}, [1, 2, 31]),
        (["19700102", "19700103", "19700201"], {"decimal": "."}, [19700102, 19700103, 19700201]),
        (["02/01/1970", "13/01/1970"], {}, [1, 12]),
        (["1/2/1970 6:00 PM", "1/13/1970 12:00 AM"], {}, [1.75, 12]),
        (["02/01/1970", "03/01/1970"], {"date_order": "mdy"}, [31, 59]),
        (["02.01.70", "03.01.70"], {}, [1, 2]),
        (["2 Jan 1970", "January 3rd, 1970", "04-Jan-70", "1970/1/5"], {}, [1, 2, 3, 4]),
        (["1970-02", "1970Q2", "Mar 1970"], {}, [31, 90, 59]),
        (["1970-01-02T06:00:00Z", "1970-01-02T06:00:00+12:00", "1970-01-03"], {}, [1.25, 0.75, 2]),
        (["é", "e\u0301 ", "NA", "None"], {}, ["é", "é", None, "None"]),
        (["NA", "ZA", ""], {"na": ""}, ["NA", "ZA", None]),
        (["1st", "2nd", "3rd"], {}, ["1st", "2nd", "3rd"]),
        (['"a\tb"', '"c\n""d"""', '5" pipe', "e"], {}, ["a\tb", 'c\n"d"', '5" pipe', "e"]),
    ],
)
def test_cells_are_read_as_meant(opened, cells, options, expected):
    assert read(opened(one_column(cells), **options))["v"] == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (one_column(["5", "1,234"]), r"line 3: '1,234' could mean 1.234 or 1234; set --decimal"),
        (one_column(["1.234", "5"], ";"), "line 2: '1.234' could mean"),
        (one_column(["03/04/2024", "05/04/2024"]), "line 2.*2024-03-04 or.*--date-order"),
        (one_column(["13/04/2024", "04/14/2024"]), "line 3.*like '13/04/2024'"),
        (one_column(["1.5", "2,5"]), "line 3: '2,5'.*like '1.5'"),
        (one_column(["approx 3.2", "1", "2"]), "'v', line 2: 'approx 3.2' is not a number"),
        (one_column(["1", "2", "oops"]), "line 4: 'oops'"),
        (one_column(["<LOD"] * 9 + ["1.5", "2.5"]), "line 2: '<LOD'.*--na"),
        (one_column(["1", "5k", "2"]), "line 3: '5k'"),
        (one_column(["1 kg", "2 kg", "3 g"]), "line 4.*'g'.*'kg'"),
        (one_column(["2024-02-01", "2024-02-30", "2024-03-01"]), "line 3.*not a date"),
        (one_column(["2024-02-01 10:00Z"] * 2 + ["2024-02-01 11:00"]), "line 4.*time zone"),
        ("t,v\n1,2\n2,1,234\n3,4\n", "line 3.*3 cells.*2 columns"),
        ("t,v\n1,2,5\n2,3,5\n", "line 2.*3 cells.*comma"),
        ("t,v,w\n1,2,3\n2,1,234,5\n3,4\n5,6,7\n", "line 3.*4 cells"),
        ("t v w\n1 2 3\n2   4\n3 4 5\n", "line 3.*2 cells"),
        ('t,v\n1,2\n2,"3\n4,5\n', "line 3 opens a quote"),
        ("t,v,\n1,2,\n2,1,234,\n3,4,\n", "line 3.*3 cells"),
        ("t,v\n1,2\n3,4\n5,6\n7;8\n", "line 5: '7;8'"),
        (one_column(["2024-02-01 10:00 IST"]), "line 2.*write IST as an offset"),
        (one_column([f"{day}. März 1958" for day in range(1, 29)]), r"'1. März 1958'.*cat\(v\)"),
        (one_column([f"{k}.5±0.1" for k in range(30)]), "cannot be read as numbers"),
        ("t,v,w\n" + "1,2,3\n" * 3 + "2,1,234,5\n3,4\n" + "5,6,7\n" * 3, "line 5.*4 cells"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        ("t,v,v\n1,2,3\n", "two columns named 'v'"),
        ("t,v\n", "no rows of data"),
        ("", "is empty"),
        ("1,2\n3,4\n", "no column 't'.*--header"),
        (b"\x89PNG" + bytes(range(256)), "not a table|not text"),
        (b"PK\x03\x04 and no more", "as a workbook"),
        (b"PAR1 and no more", "cannot read"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-10], "cut-off gzip"),
    ],
)
def test_what_cannot_be_read_names_the_place_and_the_cause(opened, content, message):
    with pytest.raises(BasisfitError, match=message):
        read(opened(content), ["t", "v"])


def test_two_damaged_columns_are_not_taken_for_one_with_decimal_commas(opened):
    with pytest.raises(BasisfitError, match="line 2: 'oops'"):
        read(opened("t,v\noops,2\n3,4\n5,6\n", ""))


def test_other_columns_settle_a_mark_and_say_so(opened):
    source = opened("t;v\n0,5;1.234\n1,5;2\n")
    assert read(source)["v"] == [1234, 2]
    assert "thousands separator" in notes(source)


def test_a_quoted_decimal_comma_makes_a_point_elsewhere_a_thousands_mark(opened):
    values = read(opened("t,v\n" + '"0,5",326\n' * 300 + '"1,5",1.234\n' * 3))["v"]
    assert values[-3:] == [1234] * 3


@pytest.mark.parametrize("cell", ["29-Mar", "'12", '="12"', "<5", "326USD", "01:02.5", "2024-W01"])
def test_what_is_nearly_a_value_is_not_silently_a_category(opened, cell):
    source = opened(one_column([cell] * 3))
    assert read(source)["v"] == [cell] * 3
    assert "read as categories" in notes(source)


def test_a_header_that_may_be_a_damaged_row_is_reported(opened):
    assert "--no-header" in notes(opened("1.5,oops\n2.5,3\n3.5,4\n", ""))


@pytest.mark.parametrize("name", ["CO₂", "±", "é", "€", "°C µ", "温度"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_short_names_survive_decoding(tmp_path, name, encoding):
    content = f"t;{name}\n".encode(encoding, "replace")
    expected = content.decode(encoding).strip().split(";")
    (tmp_path / "a.csv").write_bytes((content.decode(encoding) + "1;2\n" * 50).encode(encoding))
    assert list(open_source(tmp_path / "a.csv", {}).names) == expected


@pytest.mark.parametrize("padding", range(3))
def test_a_piece_may_end_inside_a_character(padding):
    text = (" " * padding + "温度温度\n" * 1000).encode()
    pieces = iter([text[:6000], text[6000:]])
    assert b"".join(storage.Decoder("a", None).blocks(pieces)) == text


@pytest.mark.parametrize(
    ("usual", "late", "first", "last"),
    [
        ("1", "2.5", 1, 2.5),
        ("1", "2,5", 1, 2.5),
        ("1,234", "2,5", 1.234, 2.5),
        ("1,234", "2.5", 1234, 2.5),
        ("", "word", None, "word"),
        ("02/01/1970", "01/13/1970", 31, 12),
    ],
)
def test_a_late_cell_settles_the_earlier_ones(opened, monkeypatch, usual, late, first, last):
    monkeypatch.setattr(storage, "BLOCK_BYTES", 4096)
    values = read(opened(one_column([usual] * 1500 + [late] + [usual] * 9, ";")))["v"]
    assert (values[0], values[1500], len(values)) == (first, last, 1510)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1"] * 1500 + ["oops"] + ["1"] * 9, "line 1502: 'oops'"),
        (["off"] * 1500 + [str(k / 8) for k in range(999)], "line 2: 'off' is not a number"),
    ],
)
def test_a_late_surprise_is_an_error(opened, monkeypatch, cells, message):
    monkeypatch.setattr(storage, "BLOCK_BYTES", 4096)
    with pytest.raises(BasisfitError, match=message):
        read(opened(one_column(cells, ",")))


def test_rows_are_located_by_the_line_in_an_editor(opened):
    source = opened('Title\n\nt,v,w\n1,1,"a\nb"\n\n2,2,c\n3,3,d\n4,4,e\n')
    assert read(source)["t"] == [1, 2, 3, 4]
    assert [*map(source.locate, range(4))] == ["line 4", "line 7", "line 8", "line 9"]


def test_a_short_row_is_padded_and_reported(opened):
    source = opened("t,v\n1,2\n2\n3,4\n")
    assert read(source)["v"] == [2, None, 4]
    assert "line 3 has only 1 of 2" in notes(source)


def test_total_is_a_level_only_where_it_recurs(opened):
    assert read(opened("t,v\na,1\nb,2\nTotal,3\n"))["t"] == ["a", "b"]
    assert read(opened("t,v\nTotal,1\nb,2\nTotal,3\n"))["t"] == ["Total", "b", "Total"]


def test_a_row_of_means_is_left_out_unless_the_model_reads_its_label(opened):
    content = "g,t,v\na,1,2\nb,3,4\nMean,2,3\n"
    assert read(opened(content), ["v"]) == {"v": [2, 4]}
    assert read(opened(content, "g v"), ["v"]) == {"v": [2, 4, 3]}


def test_unlabelled_sums_are_refused(opened):
    with pytest.raises(BasisfitError, match="line 102 holds the sums"):
        read(opened(one_column(range(1, 101)) + "4950\t5050\n"))


def test_names_match_in_any_case_and_junk_columns_do_not_matter(opened):
    source = opened("T,junk,junk, V \n1,1,x,2\n2,oops,y,3\n")
    assert source.names == ("t", "junk", "junk_2", "v")
    assert read(source, ["t", "v"]) == {"t": [1, 2], "v": [2, 3]}


@pytest.mark.parametrize(
    ("content", "wanted", "options", "expected"),
    [
        ("1,2\n3,4\n", "", {}, {"x0": [1, 3], "x1": [2, 4]}),
        ("Run 7\n1,5;2\n3,5;4\n", "x y", {}, {"x": [1.5, 3.5], "y": [2, 4]}),
        ("a,b\nu,NA\nv,1\n", "", {}, {"a": ["u", "v"], "b": [None, 1]}),
        ("#n,v\n1,2\n", "#n", {}, {"#n": [1], "v": [2]}),
        ("NA\n5\n6\n", "", {}, {"x": [None, 5, 6]}),
        ("g,v\nTotal,1\n", "g v", {}, {"g": ["Total"], "v": [1]}),
        ("1970-01-02 06:00\n1970-01-03 06:00\n", "", {}, {"x": [1.25, 2.25]}),
        ("t v\n" + "1970-01-02 06:00:00 2\n" * 3, "t v", {}, {"t": [1.25] * 3, "v": [2] * 3}),
        ("t v\n" + "1/13/1970 6:00 PM 2\n" * 3, "t v", {}, {"t": [12.75] * 3, "v": [2] * 3}),
        ("d t v\n1970-01-02 06:00 2\n", "", {}, {"d": [1], "t": [0.25], "v": [2]}),
        ("t,v\n1,2\n".encode("utf-16-be"), "", {"encoding": "utf-16-be"}, {"t": [1], "v": [2]}),
        ("a 1\nb 2\n", "", {}, {"x0": ["a", "b"], "x1": [1, 2]}),
        ("v\n1,5\n2,5\n", "v", {}, {"v": [1.5, 2.5]}),
        ("v\nnew york\nrome\n", "v", {}, {"v": ["new york", "rome"]}),
        ("400,410\n1,2\n", "", {"header": True}, {"400": [1], "410": [2]}),
        ("a,b\nc,d\n", "", {"header": False}, {"x0": ["a", "c"], "x1": ["b", "d"]}),
        ("9,9\n9,9\n1,2\n", "", {"skip": 2}, {"x0": [1], "x1": [2]}),
        ("a:b\n1:2\n", "", {"separator": ":"}, {"a": [1], "b": [2]}),
        ("t (s) v (m)\n1 2\n", "", {}, {"t (s)": [1], "v (m)": [2]}),
        (
            "at time   v\n1970-01-02 06:00   2\n",
            {"at time": None},
            {},
            {"at time": [1.25], "v": [2]},
        ),
        ("t;°C µ\n1;2\n".encode("cp1252"), "", {}, {"t": [1], "°C µ": [2]}),
        ("t;čas\n1;2\n".encode("cp1250"), "", {"encoding": "cp1250"}, {"t": [1], "čas": [2]}),
    ],
)
def test_headers_and_their_absence(opened, content, wanted, options, expected):
    assert read(opened(content, wanted, **options)) == expected


def test_a_year_is_not_taken_for_a_count_of_days(opened):
    with pytest.raises(BasisfitError, match="2024 could be a year"):
        read(opened("t\n2024\n", {"t": Kind.DATE}))
    assert read(opened("t\n19700102\n", {"t": Kind.DATE})) == {"t": [1]}


@given(st.lists(st.sampled_from([*'tv1,;.\t "#-\n\n\r\0é', "2024-01-02", "Total"]), max_size=40))
def test_any_text_gives_a_table_or_our_own_error(tmp_path_factory, pieces):
    path = tmp_path_factory.mktemp("fuzz") / "a.csv"
    path.write_bytes("".join(pieces).encode())
    try:
        lengths = {len(column) for column in read(open_source(path, {})).values()}
    except BasisfitError:
        return
    assert len(lengths) == 1


def test_a_long_pipe_streams_in_batches_with_progress(monkeypatch):
    monkeypatch.setattr(storage, "BLOCK_BYTES", 2**16 + 100)
    monkeypatch.setattr(reading, "ROWS_PER_BATCH", 5000)
    pipe = io.BytesIO(one_column(range(50_000)).encode())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(pipe)))
    source, counts = open_source("-", {"v": None}), []
    source.progress = counts.append
    batches = source.batches(["v"])
    first = next(batches)["v"]
    assert pipe.tell() < len(pipe.getvalue())
    assert np.array_equal(np.concatenate([first, *(b["v"] for b in batches)]), np.arange(50_000))
    assert counts[-1] == 50_000


def test_large_parquet_streams(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "CELLS_PER_BATCH", 1)
    pl.DataFrame({"T": [1, 2], "v": ["a", "b"]}).write_parquet(tmp_path / "a.parquet")
    source = open_source(tmp_path / "a.parquet", {"t": None})
    assert not source.in_memory
    assert read(source) == {"t": [1, 2], "v": ["a", "b"]}


def test_a_fault_in_a_glob_names_its_file(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN)
    for content, message in [("t,v\n1,x\n2,3\n", "line 2 of .*b.csv"), ("t\n1\n", "b.csv has no")]:
        (tmp_path / "b.csv").write_text(content)
        with pytest.raises(BasisfitError, match=message):
            read(open_source(tmp_path / "*.csv", {"v": None}))


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("https://example.invalid/a.csv", "is a URL"),
        ("absent.csv", "there is no file"),
        ("absent*.csv", "no file matches"),
        (".", "is a folder"),
    ],
)
def test_bad_paths_are_refused(path, message):
    with pytest.raises(BasisfitError, match=message):
        open_source(path, {})


@pytest.mark.parametrize(
    "options",
    [{"decimal": ";"}, {"encoding": "zip"}, {"separator": ",,"}, {"skip": -1}, {"header": "no"}],
)
def test_bad_options_are_named(options):
    with pytest.raises(BasisfitError, match=f"--{next(iter(options))}"):
        File("a.csv", **options)


def workbook(folder, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(folder / "a.xlsx")
    return folder / "a.xlsx"


def test_a_workbook_keeps_precision_dates_and_row_numbers(tmp_path):
    rows = [
        [],
        [None, "Report"],
        [None, "t", "v", "clock"],
        [None, dt.date(1970, 1, 2), 1.234e-17, dt.time(6)],
        [None, dt.datetime(1970, 1, 2, 6), "1.234,5", dt.timedelta(hours=36)],
        [None, "1970-01-04", 1.234, dt.time(0)],
        [None, "Total", 3],
    ]
    source = open_source(workbook(tmp_path, notes=[["Hello"]], empty=[], data=rows), {"v": None})
    assert read(source) == {
        "t": [1, 1.25, 3],
        "v": [1.234e-17, 1234.5, 1.234],
        "clock": [0.25, 1.5, 0],
    }
    assert source.locate(0) == "row 4"
    assert "sheet 'data'" in notes(source)


def test_errors_and_uncalculated_formulas_are_missing_and_reported(tmp_path):
    rows = [["t", "v"], [1, 2], [2, "#DIV/0!"], [3, "=A4*2"]]
    source = open_source(workbook(tmp_path, other=[["#REF!"]], data=rows), {"v": None})
    assert read(source)["v"] == [2, None, None]
    assert "cell B3 holds #DIV/0!" in notes(source)
    assert "cell B4 holds a formula" in notes(source)


def test_two_sheets_that_fit_need_a_choice(tmp_path):
    path = workbook(tmp_path, a=[["v"], [1]], b=[["v"], [2]])
    with pytest.raises(BasisfitError, match=r"'a', 'b'.*--sheet"):
        open_source(path, {"v": None})
    with pytest.raises(BasisfitError, match="no sheet 3"):
        open_source(File(path, sheet=3), {})
    for sheet in ("B", 2, "2"):
        assert read(open_source(File(path, sheet=sheet), {})) == {"v": [2]}


def test_nist_files_are_read_below_their_long_preambles(public_data):
    for path in sorted((public_data / "nist").glob("*.dat")):
        expected = np.loadtxt(path, skiprows=60)
        columns = read(open_source(path, {"y": None}))
        assert np.array_equal(np.array([*columns.values()]).T, expected), path.name
