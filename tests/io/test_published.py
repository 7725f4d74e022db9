"""Made-up numbers in the layouts that agencies and instruments publish."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import basisfit as bf
from basisfit.io import reader

pytestmark = pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning")

K = np.arange(60)
X = 1950 + 0.25 * K
Y = np.round(310 + 1.6 * (X - 1950) + 0.4 * np.sin(K**2), 2)
ALL = K >= 0


@pytest.fixture(params=["rows", "bulk"])
def saved(request, tmp_path, monkeypatch):
    if request.param == "bulk":
        monkeypatch.setattr(reader, "BULK_BYTES", 1)
        monkeypatch.setattr(reader, "_TAIL_LINES", 5)

    def save(above, row, below="", name="table.txt"):
        write = row if callable(row) else row.format
        lines = "".join(write(k=k, m=k % 12 + 1, x=X[k], y=Y[k]) + "\n" for k in range(60))
        (tmp_path / name).write_bytes((above + lines + below).encode())
        return tmp_path / name

    return save


def assert_line(fit, kept=ALL):
    assert fit.n == kept.sum()
    assert_allclose(fit.coef, np.polyfit(X[kept], Y[kept], 1)[::-1], rtol=1e-9)


def said(fit):
    return " ".join(note.message for note in fit.notes)


NOAA = (
    "# Monthly means, 1950 to 1964. Missing months have 0 days.\n#\n"
    + "# These 2 values may change after recalibration.\n" * 70
    + "#            decimal     monthly    de-season  #days  st.dev  unc. of\n"
    "#             date       average     alized          of days  mon mean\n",
    " {x:4.0f} {m:4} {x:11.4f} {y:11.2f}      314.44     -1   -9.99   -0.99",
)
MET_OFFICE = (
    "Upton (Airfield)\nLocation 507800E 176700N, Lat 51.479 Lon -0.449, 25m amsl\n"
    "Estimated data is marked with a * after the value.\n"
    "Missing data (more than 2 days missing in month) is marked by  ---.\n"
    "   yyyy  mm     tmax    tmin      af    rain     sun\n"
    "                degC    degC    days      mm   hours\n",
    lambda k, m, x, y: (
        f"   1950 {m:3} {x:8.2f}{' *'[k % 9 == 0]}{y:7.2f}{' *'[k % 7 == 0]}      4{' *'[k == 0]}"
        f"   85.0    {' ---' if k < 9 else '55.5#' + '  Provisional' * (k > 55)}"
    ),
    "Site closed\n",
)
USGS = (
    "# ---- WARNING ----\n# Data for the following 1 site(s)\n#    USGS 01646500 A RIVER\n#\n"
    "agency_cd\tsite_no\tdatetime\tstage\tstage_cd\tflow\tflow_cd\n5s\t15s\t20d\t14n\t10s\t14n\t10s\n",
    "USGS\t01646500\t2020-{m:02}-01\t{x}\tA\t{y}\tA:e",
)
TEKTRONIX = ["Record Length,6.0e+01", "Sample Interval,2.5e-01", ",", "Source,CH1", "Units,V"]
OCEAN = (
    "SpectraSuite Data File\n++++++++++++++++++++\nDate: Tue Mar 05 10:12:33 CET 2013\n"
    "Integration Time (usec): 100000 (USB2G)\nNumber of Pixels in Processed Spectrum: 60\n"
    ">>>>>Begin Processed Spectral Data<<<<<\n",
    lambda k, m, x, y: f"{x:.2f}\t{y}".replace(".", ","),
    ">>>>>End Processed Spectral Data<<<<<\n",
)
PUBLISHED = {
    "noaa by name": ("average ~ date", *NOAA),
    "noaa by position": ("x3 ~ x2", *NOAA),
    "noaa csv": ("mean ~ date", "# Use freely, but cite\n#\nyear,date,mean\n", "{m},{x},{y}"),
    "buoy": ("PRES ~ WSPD", "#YY  MM WSPD PRES VIS\n#yr  mo m/s  hPa nmi\n", "2020 {m} {x} {y} MM"),
    "met office": ("tmin ~ tmax", *MET_OFFICE),
    "usgs": ("flow ~ stage", *USGS),
    "silso csv": ("x3 ~ x2", "", "1950;{m:02};{x:8.3f};{y:6.2f}; -1.0;   -1;1"),
    "silso text": (
        "x3 ~ x2",
        "",
        lambda k, m, x, y: f"1950 {m:02} {x:.3f} {y:7.2f} {' *'[k > 53]}",
    ),
    "mostly flagged": ("x1 ~ x0", "", lambda k, m, x, y: f"{x} {y} {' *'[k > 5]}"),
    "a column of flags": ("y ~ x", "x y flag\n", lambda k, m, x, y: f"{x} {y} {' E'[k % 9 == 4]}"),
    "berkeley": (
        "x2 ~ x1",
        "% Estimated mean (C): 8.6 +/- 0.05\n%\n% Month, Year, Anomaly, Unc.\n \n",
        "  {m:2}  {x:.2f}   {y:.2f}   NaN",
    ),
    "giss": (
        "Jan ~ Year",
        "   Temperature index\n\nYear     Jan  Feb    Year\n",
        lambda k, m, x, y: f"{x:.2f} {y:.2f} {'****' if k > 57 else m:>4} {x:.2f}",
        "\nDivide by 100 to get changes in degrees Celsius (deg-C).\n",
    ),
    "no name over the years": (
        "SUMMER ~ SPRING",
        "      SPRING  SUMMER\n",
        "{m:3} {x:8.2f} {y:7.2f}",
    ),
    "labels over some columns": (
        "temp ~ depth",
        "# lowered at dawn\n#              depth      temp degC\n",
        "    3{k:5}{x:10.2f}{y:10.2f}",
    ),
    "a hash over the row numbers": ("v ~ t", "# t v\n", "{k} {x} {y}"),
    "prose as long as a row": ("x2 ~ x1", "# second attempt\n", "{k} {x} {y}"),
    "prose with a word for each column": ("y ~ x", "# second attempt\n", "{x} {y}"),
    "an empty column": ("x2 ~ x0", "", "{x},,{y},{k}"),
    "tektronix": ("x4 ~ x3", "", lambda k, m, x, y: f"{[*TEKTRONIX, *',' * 60][k]},,{x:e},{y},"),
    "rigol": ("CH1 ~ X", "X,CH1,Start,Increment,\nSequence,Volt,-6e-03,1e-05,\n", "{x},{y:e},"),
    "keysight": ("`1` ~ `x-axis`", "x-axis,1\nsecond,Volt\n", "{x:+E},{y:+E}"),
    "lecroy": ("Ampl ~ Time", "LECROY,1,Waveform\nSegments,1,Size,60\nTime,Ampl\n", "{x},{y}"),
    "renishaw": ("Intensity ~ Wave", "#Wave\t\t#Intensity\n", "{x}\t{y}"),
    "perkin": ("y ~ x", "PE UV SPECTRUM\n   -1\nfilm.SP\n#GR\nnm\n1.0\n60\n#DATA\n", "{x}\t{y}"),
    "sea ice": ("Extent ~ Year", "Year, Month, Extent\nYYYY, MM, 10^6 sq km\n", "{x}, {m}, {y}"),
    "matlab": ("v ~ t", "% t,v\n", "{x},{y}"),
    "mostly provisional": (
        "v ~ t",
        "t v s\n",
        lambda k, m, x, y: f"{x} {y} ---" + " Prov" * (k > 5),
    ),
    "a short footer": ("v ~ t", "t v a b\n", "{x} {y} 1 2", "Nino 3.4 Index\n"),
    "ocean": ("y ~ x", *OCEAN),
    "jasco": (
        "y ~ x",
        "TITLE\tfilm\nXUNITS\tNANOMETERS\nYUNITS\tABSORBANCE\nFIRSTX\t1950\nNPOINTS\t60\nXYDATA\n",
        "{x}\t{y}",
        "\n[Comments]\nSample name\tfilm\nData pitch\t0.25 nm\n",
    ),
    "thorlabs": (
        "y ~ x",
        "#Thorlabs FTS\n#Date;20200101\n[Data]\n",
        "{x:e};{y:e}",
        "[EndOfFile]\n",
    ),
    "jcamp": ("y ~ x", "##TITLE=film\n##NPOINTS=60\n##XYPOINTS=(XY..XY)\n", "{x}, {y}", "##END=\n"),
    "zeros after a title": ("v ~ t", "Lamp\nUnit: QX7" + "\0" * 24 + "\nt;v\n", "{x};{y}"),
    "like a zlib stream": ("v ~ t", "label,t,v\n", "x^{k},{x},{y}"),
    "a long unused cell": (
        "v ~ t",
        "t,v,w\n",
        lambda k, m, x, y: f'{x},{y},"{"w" * 10**6 * (k == 0)}"',
    ),
    "a star before a footnote": ("v ~ t", "t v\n", "{x} {y}", "* provisional\n"),
}


@pytest.mark.parametrize("layout", PUBLISHED)
def test_each_layout_gives_the_line_through_its_rows(saved, layout):
    formula, *parts = PUBLISHED[layout]
    fit = bf.fit(formula, path := saved(*parts))
    assert_line(fit)
    assert_allclose(fit.predict(path), np.polyval(np.polyfit(X, Y, 1), X))


@pytest.mark.parametrize("gap", ["***", "*", "", "---"])
def test_a_gap_in_aligned_text_is_missing(saved, gap):
    def row(k, m, x, y):
        return f"{x:7.2f}  {gap if k > 56 else y:>7}  {m:3}"

    assert_line(bf.fit("v ~ t", saved("      t        v    m\n", row)), K <= 56)


@pytest.mark.parametrize("header", ["v t\n", "# v against t at dawn\n", "# v t\n"])
def test_names_that_neither_number_nor_alignment_places_are_refused(saved, header):
    with pytest.raises(bf.BasisfitError, match=r"header, line 1.*one name for each column"):
        bf.fit("v ~ t", saved(header, "{m} {x} {y}"))


LOG = pd.DataFrame(
    {
        "v": Y,
        "site": np.where(K % 2, "north field", "south field"),
        "t": X,
        "time": pd.date_range("2024-01-05 10:30", periods=60, freq="7h"),
    }
)


def printed(tmp_path, frame, **options):
    (tmp_path / "table.txt").write_text(frame.to_string(**options) + "\n")
    return tmp_path / "table.txt"


@pytest.mark.parametrize("options", [{"index": False}, {"col_space": 22}])
def test_a_date_keeps_its_time_beside_labels_of_two_words(tmp_path, options):
    path = printed(tmp_path, LOG, **options)
    assert_line(bf.fit("v ~ t", path))
    assert_allclose(bf.fit("v ~ time", path).coef[1], np.polyfit(K * 7 / 24, Y, 1)[0])


@pytest.mark.parametrize("formula", ["v ~ site", "v ~ time + site", "v ~ ."])
@pytest.mark.parametrize("other", ["south field", "south"])
def test_a_label_is_never_read_as_one_of_its_words(tmp_path, formula, other):
    frame = LOG.assign(site=np.where(K % 5, "north field", other))
    with pytest.raises(bf.BasisfitError, match=r"'site' stands over only a part of '\w+ field'"):
        bf.fit(formula, printed(tmp_path, frame, index=False))
    fit = bf.fit("v ~ 0 + site", printed(tmp_path, frame, col_space=22))  # as the message advises
    assert_allclose(fit.coef, [Y[K % 5 > 0].mean(), Y[::5].mean()])


@pytest.mark.parametrize("index", [False, True])
def test_a_space_in_a_name_and_one_in_a_cell_do_not_shift_the_columns(tmp_path, index):
    frame = LOG.assign(site="north").rename(columns={"site": "site name"})
    assert_line(bf.fit("v ~ t", printed(tmp_path, frame, index=index)))


def test_unaligned_labels_of_two_words_are_named_as_a_cause(saved):
    with pytest.raises(bf.BasisfitError, match="quotes round a cell that holds a space"):
        bf.fit("v ~ t", saved("time site t v\n", "2024-01-05 10:{k:02}:00 north field {x} {y}"))


@pytest.mark.parametrize("label", ["", "northfields"])
@pytest.mark.parametrize("place", [0, 4])
def test_a_row_whose_signs_narrow_its_gaps_is_neither_units_nor_a_footer(tmp_path, label, place):
    t, v = (values[:5] * np.where(K[:5] == place, -1, 1) for values in (X, Y))
    rows = [f"{a:8.2f} {b:7.2f}" for a, b in zip(t, v, strict=True)]
    lines = [f"{label and 'site':11} {'t':>8} {'v':>7}", *(f"{label:11} {row}" for row in rows)]
    (path := tmp_path / "table.txt").write_text("\n".join(lines) + "\n\nSource: agency\n")
    assert_allclose(bf.fit("v ~ t", path).coef, np.polyfit(t, v, 1)[::-1])


def test_what_was_decided_is_said(saved):
    assert "given to the columns under them" in said(bf.fit("average ~ date", saved(*NOAA)))
    assert "the mark '*' was dropped" in said(bf.fit("tmin ~ tmax", saved(*MET_OFFICE)))


@pytest.mark.parametrize("code", ["-99.99", "-9999", "999.9", "-1", "-32768", "9.9e+37"])
def test_a_code_for_missing_is_named_with_the_option_that_removes_it(saved, code):
    path = saved("t,v\n", lambda k, m, x, y: f"{x},{code if k in (7, 30) else y}")
    with pytest.warns(bf.BasisfitWarning) as caught:
        bf.fit("v ~ t", path)
    assert any(f"line 9: {code} " in (m := str(w.message)) and f"--na={code} " in m for w in caught)
    assert_line(bf.fit("v ~ t", bf.File(path, na=code)), ~np.isin(K, [7, 30]))


@pytest.mark.parametrize("values", [K + 40, K % 3 - 1, -K - 40, 999 - K**1.5])
def test_nines_among_their_neighbours_are_values(saved, values):
    fit = bf.fit("v ~ t", saved("t,v\n", lambda k, m, x, y: f"{x},{values[k]}"))
    assert "missing-code" not in {note.code for note in fit.notes}


@pytest.mark.parametrize(
    "levels", [("1. Indoor", "2. Outdoor"), ("1 Low", "2 High"), ("3*", "4*"), ("*", "**")]
)
def test_labels_that_look_like_values_are_categories(saved, levels):
    fit = bf.fit("v ~ 0 + g", saved("g,v\n", lambda k, m, x, y: f"{levels[k % 2]},{y}"))
    assert_allclose(fit.coef, [Y[::2].mean(), Y[1::2].mean()])


@pytest.mark.parametrize("row", ["{k},,{x},", "{k},,{x},{y}", ",,{x},{y}", "{k},{m},{x}", "{x}"])
def test_prediction_reads_the_positions_that_were_fitted(saved, row):
    fit = bf.fit("x3 ~ x2", saved("", "{k},{m},{x},{y}"))
    assert_allclose(fit.predict(saved("", row)), np.polyval(np.polyfit(X, Y, 1), X))


def test_an_empty_last_column_that_could_shift_the_others_is_refused(saved):
    fit = bf.fit("x0 ~ x1", saved("", "{y},{x},{k}"))
    with pytest.raises(bf.BasisfitError, match="add a header"):
        fit.predict(saved("", "{y},{x},"))


def test_what_is_past_a_limit_is_refused_before_its_cells_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr("basisfit.rows.files.text.choose_reader", None)
    path = tmp_path / "wide.csv"
    path.write_text(",".join(f"c{k}" for k in range(20_001)) + "\n" + "1," * 20_000 + "1\n")
    with pytest.raises(bf.BasisfitError, match="20,000 basis functions"):
        bf.fit("c0 ~ .", path)
    path.write_text("t,v,w\n1,2," + "w" * 50_000_000 + "\n")
    with pytest.raises(bf.BasisfitError, match="a line of over"):
        bf.fit("v ~ t", path)


@pytest.mark.parametrize(
    "comment", ["# paused", "# gain 3 4", "  # 3 4", "# 1955.0 999", "## 7 8", "// 7 8"]
)
def test_a_comment_among_spaced_rows_is_no_row(saved, comment):
    def row(k, m, x, y):
        return f"{comment}\n" * (k == 20) + f"site{k % 2} {x} {y}"

    fit = bf.fit("y ~ x", saved("site x y\n", row))
    assert_line(fit)
    assert "comments in the table were left out, from line 22" in said(fit)


def test_a_doubled_quote_in_spaced_text_stays_in_its_cell(saved):
    path = saved("size x y\n", lambda k, m, x, y: f'"{k % 2}"" pipe" {x} {y}')
    assert_line(bf.fit("y ~ x", path))
    assert list(bf.fit("y ~ x", path, by="size")) == ['0" pipe', '1" pipe']


def test_zeros_that_pad_the_last_field_are_dropped_from_every_row(saved):
    assert_line(bf.fit("y ~ x", saved("x,y\n", "{x},{y}\0\0")))
