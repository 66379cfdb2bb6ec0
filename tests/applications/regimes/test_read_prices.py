import numpy as np
import pandas as pd
import pytest

from hmmkit_apps.regimes import read_price_tables, read_prices


@pytest.fixture
def file(tmp_path):
    def write(*lines):
        path = tmp_path / "prices.csv"
        path.write_text("\n".join(lines), encoding="utf-8")
        return path

    return write


def dates(prices):
    return [str(time).removesuffix(" 00:00:00") for time in prices.index]


def test_day_or_month_first_is_asked_for(file):
    path = file("Date,Close", "01/02/2024,1", "01/03/2024,2", "01/04/2024,3")
    with pytest.raises(ValueError, match=r"1 February 2024.*2 January 2024.*--monthfirst"):
        read_prices(path)
    assert dates(read_prices(path, dayfirst=True)) == ["2024-02-01", "2024-03-01", "2024-04-01"]
    assert dates(read_prices(path, dayfirst=False)) == ["2024-01-02", "2024-01-03", "2024-01-04"]


def test_the_last_of_many_rows_settles_order_and_decimal_mark(file):
    times = pd.date_range("2024-03-01", periods=120_000, freq="s")
    rows = [f"{time};1.250" for time in times.strftime("%d/%m/%Y %H:%M:%S")]
    prices = read_prices(file("Date;Close", *rows, "13/03/2024 00:00:00;1.250,5"))
    assert (prices.index[:-1] == times).all()
    assert set(prices) == {1250, 1250.5}


@pytest.mark.parametrize(
    ("frequency", "spelling"),
    [
        *(("MS", s) for s in ["%d/%m/%Y", "%m/%d/%y", "%Y-%m", "%Y%m", "%b %y", "%m/%Y", "%YM%m"]),
        *(("QS", s) for s in ["%d/%m/%Y", "%YQ{}", "Q{} %Y", "%Y-Q{}"]),
        ("YS", "%Y"),
    ],
)
def test_slow_data(file, frequency, spelling):
    times = pd.date_range("1995-01-01", periods=30, freq=frequency)
    rows = [
        f"{time.strftime(spelling).format(time.quarter)},{n}" for n, time in enumerate(times, 1)
    ]
    assert list(read_prices(file("Date,Close", *rows)).index) == list(times)


def test_the_decimal_mark_is_asked_for_unless_another_column_shows_it(file):
    path = file("Date;Close", "2024-01-02;1.234", "2024-01-03;1.240")
    with pytest.raises(ValueError, match=r"1\.234 or 1234.*decimal option"):
        read_prices(path)
    assert list(read_prices(path, decimal=".")) == [1.234, 1.24]
    assert list(read_prices(path, decimal=",")) == [1234, 1240]
    assert list(read_prices(file("Date;Close;Var. %", "2024-01-02;1.234;0,5%"))) == [1234]
    assert list(read_prices(file("Date,Close", "2024-01-02,1.234"))) == [1.234]
    assert list(read_prices(file("Date;Close", "2024-01-02;0,234"))) == [0.234]


def test_dropped_rows_are_noted(file):
    prices = read_prices(
        file(
            "Date,Close",
            "2020-04-14,null",
            "2020-04-15,0",
            "2020-04-16,19.87",
            "2020-04-16,19.87",
            "2020-04-17,18.00",
            "2020-04-17,18.27",
            "2020-04-20,(37.63)",
            "2020-04-31,5",
        )
    )
    assert dict(zip(dates(prices), prices, strict=True)) == {
        "2020-04-16": 19.87,
        "2020-04-17": 18.27,
        "2020-04-20": -37.63,
    }
    assert prices.attrs["notes"] == [
        "Dropped 1 row with no readable date; the first has the price 5.",
        "Dropped 1 row with no price, first on 2020-04-14.",
        "Dropped 1 row with a price of zero, first on 2020-04-15.",
        "Dropped 1 row with a repeated date, first on 2020-04-16.",
        "Dropped 1 row with a date that a later row reprices, first on 2020-04-17.",
    ]


def test_a_spread_keeps_its_zeros(file):
    spread = [0.2, 0.1, 0, -0.1, -0.2, -0.1, 0, 0.1]
    rows = [f"2024-01-{day:02},{value}" for day, value in enumerate(spread, 1)]
    assert list(read_prices(file("DATE,T10Y2Y", *rows))) == spread


@pytest.mark.parametrize(
    "lines",
    [
        ("<DATE>\t<TIME>\t<CLOSE>", "2024.01.02\t09:30:00\t1", "2024.01.02\t13:05:00\t2"),
        ("Date,Time,Close", "20240102,93000,1", "20240102,130500,2"),
        ("Date,Time,Close", "45293,09:30,1", "45293,13:05,2"),
        ("日期,时间,收盘", "2024/01/02,0930,1", "2024/01/02,1305,2"),
        ("date,time,close", "2024-01-02,20240102093000000,1", "2024-01-02,20240102130500000,2"),
        ("Date,Datetime,Close", "2024-01-02,2024-01-02 09:30,1", "2024-01-02,2024-01-02 13:05,2"),
        ("Date,Close", "2 Jan 2024 9:30 am,1", "2 Jan 2024 1:05 pm,2"),
        ("Date,Time,Close", "2024-01-02 00:00:00,09:30,1", "2024-01-02 00:00:00,13:05,２"),
        ("20240102 093000;1", "20240102 130500;2"),
    ],
)
def test_times_of_day(file, lines):
    assert dates(read_prices(file(*lines))) == ["2024-01-02 09:30:00", "2024-01-02 13:05:00"]


def test_the_repeated_hour_of_autumn_stays_in_order(file):
    times = pd.date_range("2023-11-05", periods=12, freq="30min", tz="America/New_York")
    prices = read_prices(file("Datetime,Close", *(f"{t},{n}" for n, t in enumerate(times, 1))))
    assert list(prices.index) == list(times)
    assert list(prices) == list(range(1, 13))


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "Europe/London", "Europe/Berlin", "US/Eastern"])
def test_local_midnights_written_in_utc_keep_their_date(file, zone):
    days = pd.bdate_range("2024-03-01", periods=60)
    rows = [f"{time},5" for time in days.tz_localize(zone).tz_convert("UTC")]
    assert list(read_prices(file("Date,Close", *rows)).index) == list(days)


@pytest.mark.parametrize(
    "text",
    [
        "Date,Ticker,Close,Volume|{0},AA,1,10|{0},LOW,3,30|{1},AA,2,20|{1},LOW,4,40",
        "Date,Firma,Close,Volume|{0},AA,1,10|{1},AA,2,20|{0},LOW,3,30|{1},LOW,4,40",
        "Symbol,Date,Close,Volume|AA,{0},1,10|,{1},2,20|LOW,{0},3,30|,{1},4,40",
        "Price,Close,Close,Volume,Volume|Ticker,AA,LOW,AA,LOW|Date,,,,|{0},1,3,10,30|{1},2,4,20,40",
        ",AA,,LOW,|Date,Close,Volume,Close,Volume|{0},1,10,3,30|{1},2,20,4,40",
        "Date,AA.Close,AA.Volume,LOW.Close,LOW.Volume|{0},1,10,3,30|{1},2,20,4,40",
        "Date,Close_AA,Close_LOW,Volume_AA,Volume_LOW|{0},1,3,10,30|{1},2,4,20,40",
        "AA,,,,LOW,,|Date,PX_LAST,Volume,,Date,PX_LAST,Volume|{0},1,10,,{1},4,40|{1},2,20,,{0},3,30",
    ],
)
def test_several_tickers(file, text):
    path = file(*text.format("2024-01-02", "2024-01-03").split("|"))
    tables = read_price_tables(path, extra=["volume"])
    assert {table.attrs["ticker"]: table.to_numpy().tolist() for table in tables} == {
        "AA": [[1, 10], [2, 20]],
        "LOW": [[3, 30], [4, 40]],
    }
    prices = read_prices(path, "low")
    assert (list(prices), prices.attrs["ticker"]) == ([3, 4], "LOW")
    with pytest.raises(ValueError, match=r"AA, LOW.*ticker option"):
        read_prices(path)
    with pytest.raises(ValueError, match=r"no ticker 'ZZ'.*AA, LOW"):
        read_prices(path, "ZZ")


@pytest.mark.parametrize(
    "names", [("USD", "JPY", "GBP"), ("600519", "000001", "10107"), ("C", "LOW", "T"), "ABC"]
)
def test_a_column_for_each_ticker(file, names):
    path = file(f"Date,{','.join(names)},", "2024-01-02,1,N/A,5,", "2024-01-03,2,4,6,")
    found = {table.attrs["ticker"]: list(table.iloc[:, 0]) for table in read_price_tables(path)}
    assert found == dict(zip(names, [[1, 2], [4], [5, 6]], strict=True))
    assert list(read_prices(path, names[2])) == list(read_prices(path, column=names[2])) == [5, 6]


def test_a_renamed_security_is_one_series(file):
    assert list(read_prices(file("Date,Name,Close", "2024-01-02,A,1", "2024-01-03,B,2"))) == [1, 2]


def test_columns_by_name_number_or_meaning(file):
    path = file("日期,Settled,开盘,收盘,成交量", "2024-01-02,2024-01-04,1,2,1.5万")
    assert [read_prices(path, column=c).item() for c in ("开盘", 2, "2", "close")] == [1, 1, 1, 2]
    assert dates(read_prices(path, date_column="settled")) == ["2024-01-04"]
    assert read_price_tables(path, extra=["volume"])[0].iloc[0].to_dict() == {
        "收盘": 2,
        "成交量": 15_000,
    }


def test_an_empty_adjusted_close_gives_way(file):
    assert read_prices(file("Date,Close,Adj Close", "2024-01-02,2,")).name == "Close"


def test_prices_are_read_to_the_last_bit(file):
    values = np.random.default_rng(0).lognormal(0, 8, 2000)
    days = pd.date_range("2000-01-01", periods=len(values))
    rows = [f"{day:%F},{value}" for day, value in zip(days, values, strict=True)]
    np.testing.assert_array_equal(read_prices(file("Date,Close", *rows)), values)


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        ([], {}, "empty"),
        (["Date,Close"], {}, "no rows with a date and a price"),
        (["<html>", "Too many requests"], {}, "no rows with a date and a price"),
        (["x" * 2_000_000], {}, "limit"),
        (["2024-01-02,1,2", "2024-01-03,3,4"], {}, "--column 2"),
        (["Date,Open,High,Low", "2024-01-02,1,2,1"], {}, "which column"),
        (["Date,SP500,Real Price", "2024-01-02,1,2"], {}, "several series"),
        (["Date,Close,Close", "2024-01-02,1,2"], {}, "Several columns.*1, 2"),
        (["Date,Close", "2024-01-02,1"], {"column": "Shut"}, "no column 'Shut'.*Date, Close"),
        (["Date,Close", "2024-01-02,1"], {"decimal": ";"}, "must be"),
        (["Date,Close", "2024-01-02,0"], {}, "no prices"),
        (["Date,Close", "2024-01-02,1.5"], {"decimal": ","}, "other mark"),
        (["Date,Close", "2024-01-02,1.5"], {"date_column": "Close"}, "which column"),
        (["Date,Close", "13/01/2024,1", "01/14/2024,2"], {}, "other way round"),
        (["Date,Close", "13/01/2024,1"], {"dayfirst": False}, "13 January 2024"),
        (["Date,Close", "2024-01-02,999.5", "2024-01-03,1,001.5"], {}, "more fields"),
        (["Date,Close", *(f"2024-01-02,{n}" for n in range(1, 9))], {}, "different prices"),
        (["Date,Close", "2024-01-02,1", '"2024-01-03,2', "2024-01-04,3"], {}, "quote"),
    ],
)
def test_bad_input_gets_a_message(file, lines, options, message):
    with pytest.raises(ValueError, match=message):
        read_prices(file(*lines), **options)
