import gzip
import io
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import outside_table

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
    "commas in the title": "Trial, 2020\n" + EUROPEAN,
    "runs of spaces": 'g         x   n\nNone    1.5  10\n"b c" -2.25  20\n"b c" 3.125  40 \n',
    "aligned labels with spaces": "g         x   n\nNone    1.5  10\nb c   -2.25  20\nb c   3.125  40\n",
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
        (CLEAN + "Average,0.79,23.3\n", "line 5 .* mean .*last_row=4 .*--last-row", {"last_row": 4}),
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
    "open quote in a long file": ('x,y\n1,"2\n' + "1.5,2\n" * 30_000, "quotation mark on line 2"),
    "nul": (LONG + "1\x005,2\n", "NUL"),
    "total that does not add up": (CLEAN + "Total,,99\n", "line 5 .* looks like a total"),
    "mean above other statistics": (CLEAN + "Mean,0.79,23.3\nSD,2.8,15\n", "line 5 .* looks like the mean"),
    "total on top": (CLEAN.replace("n\n", "n\nTotal,,70\n"), "line 2 .* is a total"),
    "unlabelled total": ("x,y\n1,2\n3,4\n5,6\n7,8\n9,1\n25,21\n", "looks like a total"),
    "one column of decimal commas": ("x\n1,5\n2,5\n3\n", "line 2 .*--decimal"),
    "open quote above labels": ('g,h\na,"b\nc,d\ne,f\n', "quotation mark on line 2"),
    "total of some columns": (CLEAN + "Total,9,70\n", "line 5 .* looks like a total"),
    "subtotal": ("g,x\na,1\nb,2\nSubtotal,3\nc,4\n", "line 4 .* looks like a total"),
    "total with no label": ("g,x\na,1\nb,2\nc,4\n,7\n", "line 5 .* looks like a total"),
    "second table of years": ("g,2019,2020\na,1,2\n\nh,2021,2022\nb,3,4\n", "line 4 .* second table"),
    "data below a note": ("g,x\na,1\nb,2\nSource: us,\nCases,2\n", "line 4 .* closing note"),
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
        ("x,y\n1,1\n-999.0,2\nlost,3\n4,4\n", {"missing": {-999, "lost"}}, [1, None, None, 4]),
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
        ("x\n1\n2\n1\n3\n2\n9\n", {}, [1, 2, 1, 3, 2, 9]),
        ("x\n1 234\n2 345\n", {}, [1234, 2345]),
        ('"x"\n"1" 5\n"2" 6\n', {}, [5, 6]),
        ("x\nNew York\nSan Jose\nRome\n", {}, ["New York", "San Jose", "Rome"]),
        ("x,y\nShell,380\nBP,240\nTotal,200\n", {}, ["Shell", "BP", "Total"]),
        ("x,y\nPoor,1\nGood,4\nAverage,3\n", {}, ["Poor", "Good", "Average"]),
        ("x,y,z\nChad,1,2\nMali,3,5\nIsle of Man,,\n", {}, ["Chad", "Mali", "Isle of Man"]),
        ("x,y\na,1\nb,2\nc,lost\n", {}, ["a", "b", "c"]),
        ("x,y\n1,2\nNA,NA\n3,5\n", {}, [1, None, 3]),
        ("pay, net;x\n1,5;2,5\n3,5;4,5\n", {}, [2.5, 4.5]),
        ("g,x,y\na,1990,2000\nb,1500,2500\n", {}, [1990, 1500]),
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


@pytest.mark.parametrize(
    ("footer", "named"),
    [
        ("Total,,70\n", "line 5 .*'Total', '70'"),
        ("\nTotal,2.375,70\nMean,0.79,23.3\nSource: our own trial\n", "line 6 .*line 7 .*line 8 .*own trial"),
        ("Source,our trial\nChecked by,Ann\n", "line 5 .*line 6 .*Ann"),
        ("\nProvisional,,\nCases:,3,\n", "line 6 .*line 7 .*Cases"),
    ],
)
def test_what_is_left_out_below_the_table_is_named(read, footer, named):
    with pytest.warns(UserWarning, match=f"Left out {named}.*--last-row"):
        pd.testing.assert_frame_equal(read(CLEAN + footer), pd.DataFrame(VALUES))
    pd.testing.assert_frame_equal(read(CLEAN + footer, last_row=4), pd.DataFrame(VALUES))


def test_a_total_that_may_be_data_is_kept_and_named(read):
    with pytest.warns(UserWarning, match=r"Kept line 4 \('Total', '200'\).*--last-row"):
        assert read("firm,sales\nShell,38\nBP,24\nTotal,200\n")["sales"].tolist() == [38, 24, 200]


def test_last_row_settles_the_end_either_way(read):
    ratings = "rating,score\nPoor,1\nFair,2\nGood,4\nExcellent,5\nAverage,3\n"
    with pytest.raises(ValueError, match=r"line 6 \('Average', '3'\).*last_row=5"):
        read(ratings)
    assert read(ratings, last_row=5)["score"].tolist() == [1, 2, 4, 5]
    assert read(ratings, last_row=6)["score"].tolist() == [1, 2, 4, 5, 3]
    assert read(CLEAN + "Total,,70\n", last_row=5)["n"].tolist() == [10, 20, 40, 70]


@pytest.mark.parametrize("title", ["", "Output\n", "Output,,\n\n", "Source,Bank\n\n", ",Year,\n"])
@pytest.mark.parametrize("corner", ["country", ""])
def test_years_are_column_names(read, title, corner):
    table = read(f"{title}{corner},2019,2020\nChad,1.5,2\nMali,3,5\n")
    assert table.iloc[:, 1:].to_dict("list") == {"2019": [1.5, 3], "2020": [2, 5]}


@pytest.mark.parametrize("delimiter", [" ", "\t", ","])
@pytest.mark.parametrize("is_stated", [False, True])
def test_row_names_need_no_heading(read, delimiter, is_stated):
    content = '"g"|"x"\n"1"|"a b"|1.5\n"2"|NA|2\n"3"|"c"|NA\n'.replace("|", delimiter)
    table = read(content, delimiter=delimiter if is_stated else None)
    assert list(table) == ["(column 1)", "g", "x"]
    assert (entries(table["g"]), entries(table["x"])) == (["a b", None, "c"], [1.5, 2, None])


@pytest.mark.parametrize("between", ["", "\n", "Table 2\n", "\nTable 2,,\n"])
@pytest.mark.parametrize("header", ["g,x,n", "site,mass,count", "site,mass,count,depth"])
def test_a_second_table_is_not_joined_to_the_first(read, between, header):
    content = f"{CLEAN}{between}{header}\nd,7,8\ne,9,3\n"
    with pytest.raises(ValueError, match=rf"'{header.split(',')[1]}'.* second table.*--last-row"):
        read(content)
    assert read(content, last_row=4).to_dict("list") == VALUES


@pytest.mark.parametrize(
    ("second", "named"),
    [
        ("p,q,r\n" + "1,2,3\n" * 9, "'p', 'q', 'r'"),
        ("p,q\n" + "1,2\n" * 9, "'p', 'q'"),
        ("h,2021,2022\na,1,2\n", "'h', '2021'"),
    ],
)
def test_a_second_table_of_another_shape_does_not_replace_the_first(read, second, named):
    content = "g,x\na,1\nb,2\n\n" + second
    with pytest.raises(ValueError, match=f"line 5 .{named}"):
        read(content)
    assert read(content, last_row=3).to_dict("list") == {"g": ["a", "b"], "x": [1, 2]}


LABELS = st.sampled_from(
    ["a", "b c", "d, e", "f; g", "O'Neil", "Mean", "Average", "Source", "one two three four"]
)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(LABELS, st.integers(-9, 9), st.integers(0, 99)), min_size=2, max_size=8),
    st.sampled_from([",.", ";,", "\t,", "\t.", "|.", " ."]),
    st.sampled_from(["", "A title\n", "Trial, of 2020\n\n"]),
)
def test_no_row_of_data_is_lost_or_changed(read, rows, marks, title):
    table = pd.DataFrame(rows, columns=["g", "n", "x"]).eval("x = x + 0.25")
    content = title + table.to_csv(index=False, sep=marks[0], decimal=marks[1])
    try:
        result = read(content)
    except ValueError as error:
        assert re.search("looks like the mean|both look like column names", str(error))
        result = read(content, header_row=title.count("\n") + 1, last_row=content.count("\n"))
    assert result.to_dict("list") == table.to_dict("list")


@pytest.mark.parametrize("marks", [",.", ";,", " ."])
@pytest.mark.parametrize("middle", ["", "\n", "a|NA|NA\n", '"two\nlines"|1|1.5\n', "||\n"])
def test_a_long_file_is_read_like_a_short_one(read, marks, middle):
    half = "".join(f"g{k % 3}|{k}|{k}.25\n" for k in range(500))
    kept = "" if middle == "||\n" else middle
    expected = pd.read_csv(io.StringIO(f"g|n|x\n{half}{kept}{half}"), sep="|")
    content = f"Title\ng|n|x\n{half}{middle}{half}Total|{expected['n'].sum()}|{expected['x'].sum()}\n"
    with pytest.warns(UserWarning, match=f"Left out line {len(content.splitlines())} .'Total'"):
        table = read(content.translate(str.maketrans("|.", marks)))
    pd.testing.assert_frame_equal(table, expected)


@pytest.mark.parametrize("length", range(397, 405))
@pytest.mark.parametrize("broken", [None, 198, 199, 200, 201, 202])
def test_each_row_of_a_long_file_is_read_once(read, length, broken):
    table = pd.DataFrame(
        {"n": range(length), "g": ["two\nlines" if k == broken else "a" for k in range(length)]}
    )
    assert read(table.to_csv(index=False)).to_dict("list") == table.to_dict("list")


def test_a_second_header_deep_in_a_long_file(read):
    with pytest.raises(ValueError, match=r"line 3002 .* second table"):
        read(LONG + LONG)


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
        ({"header_row": 9}, "line 9 has no column names"),
        ({"header_row": 2, "last_row": 2}, "last_row .* at least 3"),
        ({"sheet": "a"}, "does not apply"),
        ({"encoding": "utf-9"}, "unknown encoding: utf-9"),
    ],
)
def test_bad_options(read, options, message):
    with pytest.raises(ValueError, match=message):
        read(CLEAN, **options)


@pytest.mark.parametrize("name", ["mroz", "birthwt", "ohio"])
def test_real_files(name, tmp_path):
    expected = outside_table(name)
    expected.to_csv(tmp_path / "table.csv", index=False, na_rep="NA")
    pd.testing.assert_frame_equal(read_table(tmp_path / "table.csv"), expected, check_dtype=False)
