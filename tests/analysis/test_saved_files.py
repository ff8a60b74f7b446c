"""Files as people and spreadsheets save them."""

import math
import re

import duckdb
import pytest

from stoprule.analysis.reading.numbers import number

CLEAN = """date,arm,count,mean,variance
2026-01-30,old,1200,10.5,25.25
2026-01-30,new,1180,10.6,24.75
2026-01-31,old,2400,10.4,25.5
2026-01-31,new,2390,10.5,25.5
2026-02-01,old,3600,10.4,25.5
2026-02-01,new,3610,10.9,25.5
"""
FLAGS = "--weights even --control old --reward continuous --cumulative"
USERS, DAYS = "arm,reward\n", "day,arm,visitors,conversions\n"


def dated(form):
    return lambda text: re.sub(r"(\d{4})-(\d\d)-(\d\d)", form, text)


SAVED = {
    "semicolons and decimal commas": lambda text: "sep=;\n" + text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "a BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "carriage returns": lambda text: text.replace("\n", "\r"),
    "letter case": lambda text: text.replace("date,arm", "DATE,Variant Name").replace("old", "Old", 1),
    "blank rows and padding": lambda text: text.replace("\n", ",,\n,,,\n\n").replace(",", " , "),
    "a title": lambda text: "Checkout test, by arm\nExported today;by me\n\n" + text,
    "a repeated header": lambda text: text + text.splitlines()[0],
    "thousands": lambda text: re.sub(r",(\d)(\d{3}),", r',"\1,\2",', text),
    "reversed rows": lambda text: "\n".join([text.splitlines()[0], *text.splitlines()[:0:-1]]),
    "days first": dated(r"\3.\2.\1"),
    "months first": dated(r"\2/\3/\1 12:00 AM"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_saved_file_gives_the_clean_result(analyze, way):
    clean, saved = analyze(CLEAN, FLAGS), analyze(SAVED[way](CLEAN), FLAGS)
    assert (clean["arm"], clean["stop"]) == ("new", {"pulls": 7210, "time": "2026-02-01"})
    assert (saved["certificate"], saved["totals"]) == (clean["certificate"], clean["totals"])


@pytest.mark.parametrize(
    ("cell", "mark", "value"),
    [
        ("TRUE", ".", 1),
        ("no", ".", 0),
        ("1.234,5 €", ",", 1234.5),
        ("-$1,234.5", ".", -1234.5),
        ("5,5%", ",", 0.055),
        ("1 200", ".", 1200),
        ("1E-3", ".", 0.001),
        ("0,123", ".", None),
        ("1_000", ".", None),
        ("1e999", ".", None),
        ("-", ".", None),
    ],
)
def test_numbers_as_they_are_typed(cell, mark, value):
    [(read,)] = duckdb.execute(f"SELECT {number('cell', mark)} FROM (SELECT ? AS cell)", [cell]).fetchall()
    assert read == (math.inf if value is None else value)


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("", "", "line 1: the file has no header"),
        (USERS, "", "line 1: no rows follow"),
        ((USERS + "a,1\né,0").encode("cp1252"), "", "line 3: this is not UTF-8"),
        ("Title\n\nvariant,spend\na,1", "", "line 3: none of the columns 'variant', 'spend' is known to be the reward"),
        ("arm,converted,revenue\na,1,2", "", "both 'converted' and 'revenue' could be the reward"),
        ("arm,users,revenue\na,1,2", "", "is known to be the sum"),
        (USERS + "a,1\n\nb,0,5", "", "line 4: it has 3 cells"),
        (USERS + 'a,1\n"b,0\na,1', "", "line 3: a quote"),
        (USERS + "a,1\nb,#DIV/0!", "", "line 3: 'reward' is '#DIV/0!': that is not a number"),
        (USERS + "a,1\nb,", "", "line 3: 'reward' is empty: say what no reward means"),
        (USERS + "a,1\nb,2", "", "line 3: 'reward' must be 0 or 1"),
        (USERS + "a,1\nb,0\n" * 20 + "b.,1", "", "line 42: 'arm' is 'b.': that seems to be no arm"),
        (USERS + "a,1\nc,0", "--weights a=1,b=1", "line 3: 'arm' is 'c': --weights has only 'a', 'b'"),
        ("arm;reward\na;1.234\nb;2", "--reward continuous", "line 2: 'reward' is '1.234': that may part thousands"),
        ("arm;reward\na;1.5\nb;2,5", "--reward continuous", "line 3: 'reward' is '2,5': that is not a number with"),
        ("arm,reward,date\na,1,01/02/2026\nb,0,02/01/2026", "", "line 2: 'date' is '01/02/2026': the times can be"),
        ("arm,reward,date\na,1,2026-01-01\nb,0,soon", "", "line 3: 'date' is 'soon': that is no time"),
        ("arm,reward,date\na,1,2026-01-01T01:00Z\nb,0,2026-01-01", "", "line 3: 'date' is '2026-01-01': some times"),
        (DAYS + "1,a,10,1\n1,b,10,11", "", "line 3: 'conversions' is '11': the mean must be from 0 to 1"),
        (DAYS + "1,a,10,1\n1,b,10,1\n1,a,9,1", "", "line 4: line 2 also has arm 'a'"),
        (DAYS + "1,a,10,1\n1,b,10,1\n1,Total,20,2", "", "line 4: 'arm' is 'Total'"),
        ("arm,n,rate\na,1234,5.1%\nb,1000,5%", "", "line 2: 'rate' is '5.1%': binary rewards add up to a whole"),
        ("arm,n,mean\na,10,5\nb,10,6", "--reward continuous", "need a column of squares, variance or deviation"),
        (USERS + "a,1\nb,0", "--cumulative", "--cumulative: needs a file with a row per period"),
        (USERS + "a,1\nb,0", "--column reward=spend", "no column is named 'spend'"),
    ],
)
def test_a_bad_or_ambiguous_file_is_refused_with_its_line_and_cause(analyze, content, flags, message):
    assert message in analyze.error(content, f"--weights even {flags}")


def test_labelled_days_are_ordered_by_their_numbers(analyze):
    log = CLEAN.replace("2026-01-30", "Day 9").replace("2026-01-31", "Day 10").replace("2026-02-01", "day 11")
    clean, labelled = analyze(CLEAN, FLAGS), analyze(log, FLAGS)
    assert labelled["certificate"]["evidence"] == clean["certificate"]["evidence"]


def test_flags_settle_what_is_ambiguous(analyze):
    content = "Side;Spend;When\na;1.234;01/02/2026\nb;2;02/01/2026"
    flags = "--column arm=side --column reward=spend --column time=when --decimal comma --time-format %d/%m/%Y"
    assert analyze(content, f"--weights even --reward continuous {flags}")["totals"][0]["mean"] == 1234


def test_names_stay_text(analyze):
    content = "arm,n,sum\n" + "".join(f"{arm},99,9\n" for arm in ["<script>", "=1+1", "[bold]x", '"a\n\x1b[2Jb"'])
    text = analyze.run(content, "--weights even").stdout
    assert [name for name in ("<script>", "=1+1", "[bold]x", r"a\n\x1b[2Jb") if name not in text] == []
    assert "a\n\x1b[2Jb" in [total["arm"] for total in analyze(content)["totals"]]
