import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import OUTSIDE_DATA, outside_table

from bayesel import read_table
from bayesel.tables.columns import refuse_numbers_as_text

CLEAN = "g,x,n\nNone,1.5,10\nb c,-2.25,20\nb c,3.125,40\n"
VALUES = {"g": ["None", "b c", "b c"], "x": [1.5, -2.25, 3.125], "n": [10, 20, 40]}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
LONG = "x,y\n" + "1.5,2\n" * 3000


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "data.csv"

    def read(content, **options):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read


def entries(column):
    return [None if pd.isna(value) else value for value in column]


SAME_TABLE = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": 'g,x,n\nNone,"1,5",10\nb c,"-2,25",20\nb c,"3,125",40\n',
    "commas in title and note": "Trial, 2020\n" + EUROPEAN + "Source: farm, field 2\n",
    "sep line": "sep=;\n" + EUROPEAN,
    "spaces": CLEAN.replace(",", " , ").replace("\n", "\u00a0\n"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,\n,,,,\n"),
    "long blank row first": CLEAN.replace("n\n", "n\n,,,,\n"),
    "long blank row second": CLEAN.replace("10\n", "10\n,,,,\n"),
    "title": "Trial 3\n" + CLEAN,
    "padded title": "Trial 3,,\n,,\n" + CLEAN,
    "export details": "Author,Ann\nRows,3\n\n" + CLEAN,
    "group names": ",Measured,\n" + CLEAN,
    "comments": "# model\n# seed = 1\n" + CLEAN.replace("n\n", "n\n# 0.5, 0.3\n") + "# \n",
    "delimiter ends every line": CLEAN.replace("\n", ",\n"),
    "delimiter ends the data lines": CLEAN.replace("0\n", "0,\n"),
    "delimiter ends the header": CLEAN.replace("n\n", "n,\n"),
    "total": CLEAN + "Total,,70\n",
    "total and mean": CLEAN + "\nTotal,2.375,70\nMean,0.79,23.3\nSource: our own trial\n",
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "whole numbers with a point": CLEAN.replace("0\n", "0.0\n"),
}


@pytest.mark.parametrize("content", SAME_TABLE.values(), ids=SAME_TABLE)
def test_untidy_files_give_the_clean_table(read, content):
    pd.testing.assert_frame_equal(read(content), pd.DataFrame(VALUES))


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (CLEAN.encode("utf-16"), "not utf-8 text.*--encoding", {"encoding": "utf-16"}),
        (CLEAN.encode("utf-16-le"), "UTF-16", {"encoding": "utf-16-le"}),
        (("Café\n" + CLEAN).encode("cp1252"), "--encoding cp1252", {"encoding": "cp1252"}),
        ("Who,What,Count\n" + CLEAN, "line 1 .* line 2 .*--header-row", {"header_row": 2}),
        (
            CLEAN.replace("b c", '"b c"').replace(",", "  ").replace("g ", '"g" '),
            "--delimiter ' '",
            {"delimiter": " "},
        ),
    ],
)
def test_the_option_in_the_message_settles_the_file(read, content, message, options):
    with pytest.raises(ValueError, match=f"data.csv: .*{message}"):
        read(content)
    assert read(content, **options).to_dict("list") == VALUES


REFUSED = {
    "empty": ("", "the file is empty"),
    "no rows": ("x,y\n", "no data below"),
    "no names": ("1,2\n3,4\n", "no column names above line 1"),
    "units": ("x,y\nkg,cm\n1,2\n3,4\n", "row of units"),
    "short row": (CLEAN.replace("-2.25,", ""), "line 3 .* 2 fields, where 3"),
    "long row": (CLEAN.replace("-2.25", "-2,25"), "line 3 .* 4 fields, where 3"),
    "every row long": ("x,y\n1,5,2\n2,5,3\n3,5,4\n", "line 2 .* 3 fields, where 2"),
    "late short row": (LONG + "7\n1,2\n", "line 3002 .* 1 fields"),
    "late long row": (LONG + "7,8,9\n1,2\n", "line 3002 .* 3 fields"),
    "short row offset by a quoted comma": (LONG + '"a,b",1\n7\n', "line 3003"),
    "ditto marks": ('g,x\na,1\n",2\n",3\nb,4\n', "quotation mark on line 3"),
    "open quote": (LONG + '1,"2\n', "quotation mark"),
    "nul": (LONG + "1\x005,2\n", "NUL"),
    "total that does not add up": (CLEAN + "Total,,99\n", "labelled 'Total'"),
    "mean above other statistics": (CLEAN + "Mean,0.79,23.3\nSD,2.8,15\n", "labelled 'Mean'"),
    "total on top": (CLEAN.replace("n\n", "n\nTotal,,70\n"), "labelled 'Total'"),
    "unlabelled total": ("x,y\n1,2\n3,4\n5,6\n7,8\n9,1\n25,21\n", "looks like a total"),
    "one column of decimal commas": ("x\n1,5\n2,5\n3\n", "--decimal ,"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_a_file_that_could_be_misread_is_refused(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ('x,y\n"1,234.5",1\n"2,000",2\n7,3\n', {}, [1234.5, 2000, 7]),
        ("x;y\n1.234,5;1\n2.000;2\n7;3\n", {}, [1234.5, 2000, 7]),
        ("x;y\n1 234,5;1\n2\u202f000;2\n", {}, [1234.5, 2000]),
        ("x;y\n1,234;1,5\n2,000;2\n", {}, [1.234, 2]),
        ("x;y\n1.234;1.5\n2.000;2\n", {}, [1.234, 2]),
        ("x,y\n1.234,1\n2.000,2\n", {}, [1.234, 2]),
        ("x\n1,5\n2,5\n3\n", {"decimal": ","}, [1.5, 2.5, 3]),
        ("x,y\n1,1\nNA,2\n n/a ,3\n.,4\n-,5\nNone,6\n#N/A,7\nnULL,8\n", {}, [1] + [None] * 7),
        ("x,y\n1,1\n-999.0,2\nlost,3\n4,4\n", {"missing": [-999, "lost"]}, [1, None, None, 4]),
        ("x,y\nNone,1\nNA,2\nSpray,3\n,4\n", {}, ["None", None, "Spray", None]),
        ("x,y\nEU,1\nNA,2\nAPAC,3\n", {}, ["EU", "NA", "APAC"]),
        ('"x","y"\n"NY",1\nNA,2\n"CA",3\n', {}, ["NY", None, "CA"]),
        ("x,y\nYES,1\nNA,2\nNO,3\n", {}, ["YES", None, "NO"]),
        ("x,y\nAsia,1\nNA,2\n", {"missing": ""}, ["Asia", "NA"]),
        ("x,y\nNone,1\nNone,2\n", {}, ["None", "None"]),
        ("x,y\nTRUE,1\nfalse,2\n", {}, [True, False]),
        ("x,y\nTRUE,1\n,2\nFALSE,3\n", {}, [1, None, 0]),
        ("x,y\ne\u0301,1\n\u00e9 ,2\n", {}, ["\u00e9", "\u00e9"]),
        ("x,y\n12345678901234567,1\n,2\n", {}, ["12345678901234567", None]),
        ("x,y\nTotal,1\nMen,2\nTotal,3\n", {}, ["Total", "Men", "Total"]),
        ("x,y\nJaws,1\nTotal Recall,2\n", {}, ["Jaws", "Total Recall"]),
        ('x,y\n"one,\ntwo",1\nb,2\n', {}, ["one,\ntwo", "b"]),
        ("x,tags\n1,a;b\n2,c;d\n3,e;f\n", {}, [1, 2, 3]),
        (",x\nann,1\nbob,2\n", {}, [1, 2]),
        ("x,y\n1,2\n3,4\nTotal,6\n", {}, [1, 3]),
        ("x,y\n1,2\n3,5\nProvisional\n", {}, [1, 3]),
        ("x,2019,2020\na,1,2\nb,3,5\n", {"header_row": 1}, ["a", "b"]),
    ],
)
def test_values(read, content, options, expected):
    assert entries(read(content, **options)["x"]) == expected


@pytest.mark.parametrize(
    ("content", "with_point", "with_comma"),
    [
        ('x,y\n"1,234",1\n12,2\n', [1234, 12], [1.234, 12]),
        ("x;y\n1.234;1\n12;2\n", [1.234, 12], [1234, 12]),
        ("y\tx\n1,5\t1.234\n2,5\t12\n", [1.234, 12], [1234, 12]),
    ],
)
def test_a_mark_that_may_separate_thousands_is_not_guessed(read, content, with_point, with_comma):
    with pytest.raises(ValueError, match=r"'1[.,]234' in row 0.*--decimal ,"):
        refuse_numbers_as_text("x", read(content)["x"])
    assert read(content, decimal=".")["x"].tolist() == with_point
    assert read(content, decimal=",")["x"].tolist() == with_comma


@pytest.mark.parametrize("stray", ["oops", "3,333", "1,5"])
def test_a_late_stray_entry_spoils_only_its_own_column(read, stray):
    table = read(LONG + f'"{stray}",3\n')
    assert table["y"].sum() == 6003
    with pytest.raises(ValueError, match=f"'{stray}' in row 3000"):
        refuse_numbers_as_text("x", table["x"])


def test_columns_that_share_a_name_are_all_renamed(read):
    assert list(read("x,x,y,\n1,2,3,a\n4,5,6,\n")) == ["x (column 1)", "x (column 2)", "y", "(column 4)"]


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=5), st.sampled_from([",.", ";,", "\t."]))
def test_floats_are_read_exactly(read, values, marks):
    delimiter, decimal = marks
    rows = [f"{value!r}".replace(".", decimal) + f"{delimiter}0{decimal}5" for value in values]
    np.testing.assert_array_equal(read("\n".join([f"x{delimiter}y", *rows]))["x"], values)


def test_a_compressed_file(tmp_path):
    path = tmp_path / "data.csv.gz"
    path.write_bytes(gzip.compress(CLEAN.encode()))
    assert read_table(path).to_dict("list") == VALUES


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"decimal": ";"}, "decimal cannot be ';'"),
        ({"delimiter": ";;"}, "one character"),
        ({"header_row": 0}, "at least 1"),
        ({"header_row": 9}, "nothing from line 9"),
        ({"sheet": "a"}, "does not apply"),
        ({"encoding": "utf-9"}, "no encoding 'utf-9'"),
    ],
)
def test_bad_options(read, options, message):
    with pytest.raises(ValueError, match=message):
        read(CLEAN, **options)


@pytest.mark.parametrize("name", ["thiamethoxam", "mroz", "birthwt", "ohio"])
def test_real_files(name):
    expected = outside_table(name)
    pd.testing.assert_frame_equal(read_table(OUTSIDE_DATA / f"{name}.csv"), expected, check_dtype=False)
