"""One known series, written as many vendors write it, must always read back the same."""

import numpy as np
import pandas as pd
import pytest

from hmmkit_apps.regimes import read_prices

DAYS = pd.bdate_range("2019-12-02", periods=290)
CLOSES = np.round(1000 * np.exp(np.random.default_rng(0).normal(0, 0.01, len(DAYS)).cumsum()), 2)
MONTHS = {
    "fr": "janv. févr. mars avr. mai juin juil. août sept. oct. nov. déc.",
    "de": "Jan Feb Mär Apr Mai Jun Jul Aug Sep Okt Nov Dez",
    "es": "ene feb mar abr may jun jul ago sept oct nov dic",
    "it": "gen feb mar apr mag giu lug ago set ott nov dic",
    "pt": "jan fev mar abr mai jun jul ago set out nov dez",
    "nl": "jan feb mrt apr mei jun jul aug sep okt nov dec",
    "pl": "sty lut mar kwi maj cze lip sie wrz paź lis gru",
}


def fields(at):
    day, close = DAYS[at], CLOSES[at]
    opening = CLOSES[max(at - 1, 0)] + 0.25
    return {
        "d": day,
        "at": at,
        "epoch": int(day.timestamp()),
        "serial": (day - pd.Timestamp("1899-12-30")).days,
        "taiwan": day.year - 1911,
        "c": close,
        "o": f"{opening:.2f}",
        "h": f"{max(opening, close) + 1:.2f}",
        "l": f"{min(opening, close) - 1:.2f}",
        "comma": f"{close:.2f}".replace(".", ","),
        "german": f"{close:,.2f}".translate(str.maketrans(".,", ",.")),
        "french": f"{close:,.2f}".translate(str.maketrans(".,", ",\u202f")),
        "swiss": f"{close:,.2f}".replace(",", "'"),
        **{language: names.split()[day.month - 1] for language, names in MONTHS.items()},
    }


def check(tmp_path, head, row, foot="", encoding="utf-8", step=1):
    rows = [row.format(**fields(at)) for at in range(len(DAYS))][::step]
    path = tmp_path / "prices.csv"
    path.write_text("\n".join([head, *rows, foot]), encoding=encoding)
    prices = read_prices(path)
    assert list(prices.index) == list(DAYS)
    np.testing.assert_array_equal(prices, CLOSES)
    assert prices.attrs["column"] == prices.name
    return prices


ISO = "{d:%Y-%m-%d}"
LAYOUTS = {
    "yahoo": ("Date,Open,Close,Adj Close,Volume", ISO + ",{o},{h},{c},5"),
    "yahoo page": ("Date\tOpen\tClose*\tAdj Close**", "{d:%b %d, %Y}\t{o}\t{h}\t{c:,.2f}"),
    "stooq": ("Data,Otwarcie,Najwyzszy,Najnizszy,Zamkniecie", ISO + ",{o},{h},{l},{c}"),
    "investing de": (
        '"Datum","Zuletzt","Eröffn.","Vol."',
        '"{d:%d.%m.%Y}","{german}","1,5","2,1M"',
    ),
    "investing fr": ('"Date","Dernier","Ouv."," Plus Haut"', '"{d:%d/%m/%Y}","{french}","1","2"'),
    "investing it": ('"Data","Ultimo","Apertura","Var. %"', '"{d:%d.%m.%Y}","{german}","1","1,2%"'),
    "investing zh": ("日期,收盘,开盘,涨跌幅", '{d.year}年{d.month}月{d.day}日,"{c:,.2f}",{o},1%'),
    "frankfurt": ("sep=;\nDatum;Erster;Hoch;Tief;Schlusskurs", "{d:%d.%m.%y};1;2;1;{german} €"),
    "euronext": (
        '"Historical Data"\n"From 2019-12-02 to 2021-01-08"\nFR0000120271\n'
        'Date;Open;High;Low;Last;Close;"Number of Shares"',
        "{d:%d/%m/%Y};{o};{h};{l};{l};{c};7;",
    ),
    "metatrader": ("<DATE>\t<OPEN>\t<CLOSE>\t<TICKVOL>", "{d:%Y.%m.%d}\t{o}\t{c}\t9"),
    "metatrader 4": ("", "{d:%Y.%m.%d},00:00,{o},{h},{l},{c},9"),
    "metastock": ("<TICKER>,<PER>,<DATE>,<TIME>,<CLOSE>", "X.US,D,{d:%Y%m%d},000000,{c}"),
    "bloomberg": (
        "Security,SPX Index,\nStart Date,12/2/2019,\nPeriod,D,\n,,\nDate,PX_LAST,PX_VOLUME",
        "{serial},{c},40000",
    ),
    "wsj": ("Date, Open, High, Low, Close", "{d:%m/%d/%y}, {o}, {h}, {l}, {c}"),
    "coingecko": ("snapped_at,price,market_cap,total_volume", ISO + " 00:00:00 UTC,{c},9,8"),
    "kraken": ("", "{epoch},{o},{h},{l},{c},3.5,12"),
    "coinbase": ("", "{epoch},{l},{h},{o},{c},3.5"),
    "eastmoney": ("", ISO + ",{o},{c},{h},{l},3500"),
    "bare pair": ("", ISO + ",{c}"),
    "ecb": ('"DATE","TIME PERIOD","US dollar/Euro (EXR.D)"', ISO + ',"{d:%d %b %Y}","{c}"'),
    "sdmx": ("KEY,FREQ,TIME_PERIOD,OBS_VALUE,DECIMALS", "EXR.D,D," + ISO + ",{c},4"),
    "bundesbank": (
        ";BBEX3.D;BBEX3.D_FLAGS\n;Euro-Referenzkurs;\nEinheit;USD;\nStand vom;08.01.2021 15:59;",
        ISO + ";{comma};",
    ),
    "alpha vantage": ("date,1. open,4. close,5. adjusted close", ISO + ",{o},{h},{c}"),
    "quantmod": ('"Index" "X.Open" "X.Close" "X.Adjusted"', ISO + " {o} {h} {c}"),
    "r row names": ("X.Open,X.High,X.Close", ISO + ",{o},{h},{c}"),
    "row numbers": (",date,prev close,close", "{at}," + ISO + ",{o},{c}"),
    "date last": ("Close|Volume|Date", "{c}|40000|" + ISO),
    "split date": ("Year,Month,Day,Close", "{d.year},{d.month},{d.day},{c}"),
    "comments": ("# prices, daily\n# 2021-01-09, 290\n# Date,Close", ISO + ",{c}"),
    "units row": ("Date;Open;Close\n;EUR;EUR", ISO + ";{o};{comma}"),
    "empty rows": (",,\n,Date,Close\n,,", "," + ISO + ",{c}\n,,\n"),
    "open quote in title": ('"Prices, daily\nDate,Close', ISO + ",{c}"),
    "quoted lines": ('"Date,""Price"""', '"{d:%m/%d/%Y},""{c:,.2f}"""'),
    "unit in name": ("交易日期,前收盘价(元),收盘价(元)", "{d:%Y/%m/%d},{o},{c}"),
    "swiss": ("Datum;Kurs", "{d:%d.%m.%Y};CHF {swiss}"),
    "currency": ("Date,Close/Last", '{d:%m/%d/%Y},"US${c:,.2f}"'),
    "yfinance resaved": ("Price,Close,High\nTicker,SPY,SPY\nDate,,", "{serial},{c},{h}"),
    "spaced name": ("Date Open Adj Close Volume", ISO + " {o} {c} 5"),
    "only column": ("Date,Total Return Index", ISO + ",{c}"),
    "exponent": ("Date Close", ISO + "   {c:.8E}"),
}


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("vendor", LAYOUTS)
def test_layouts(tmp_path, vendor, step):
    check(tmp_path, *LAYOUTS[vendor], step=step)


@pytest.mark.parametrize(
    "spelling",
    [
        *(f"{{d.day}} {{{language}}} {{d.year}}" for language in MONTHS),
        "{d.day} de {es} de {d.year}",
        "{d:%A, %B %d, %Y}",
        "{d:%d-%b-%y}",
        "{d:%d%b%Y}",
        "{d:%y-%m-%d}",
        "{d:%d/%m/%y}",
        "{d.month}/{d.day}/{d.year} 4:00:00 PM",
        "{d:%a %b %d 16:00:00 EST %Y}",
        "{d:%a %b %d %Y} 00:00:00 GMT+0100 (Central European Time)",
        "{d:%Y-%m-%d}T00:00:00+09:00",
        "{d:%Y-%m-%d}T23:59:59.999999999-05:00",
        "{d:%Y%m%d}T160000",
        "{d:%Y%m%d}160000",
        "{d:%Y%m%d}.0",
        "{d:%d%m%Y}",
        "{taiwan}/{d:%m/%d}",
        "{serial}.5",
        "{epoch}.0",
        "{epoch}000",
        "{epoch}000000",
        "{epoch}000000000",
    ],
)
def test_date_spellings(tmp_path, spelling):
    check(tmp_path, "Date;Close", spelling + ";{c}")


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("utf-8-sig", "Date;Ouverture;Clôture"),
        ("utf-16", "Date;Ouverture;Clôture"),
        ("cp1252", "Date;Ouverture;Clôture"),
        ("cp1252", "Fecha;Máximo;Último"),
        ("cp1252", "Datum;Eröffnung;Stängningskurs"),
        ("cp1250", "Data;Najwyższy;Zamknięcie"),
        ("cp1251", "Дата;Открытие;Закрытие"),
        ("gbk", "日期;开盘;收盘"),
        ("big5", "日期;開盤價;收盤價"),
        ("cp932", "日付;始値;終値"),
        ("cp949", "날짜;시가;종가"),
    ],
)
def test_encodings(tmp_path, encoding, names):
    prices = check(tmp_path, names, ISO + ";{o};{c}", encoding=encoding)
    assert prices.name == names.split(";")[-1]


@pytest.mark.parametrize(
    "foot",
    [
        "Source: us, them, and, others",
        "Average,1001.5",
        "\x1a",
        "Date,Close",
        "2021-01-09",
        "Date,Dividend\n2020-01-15,0.2",
    ],
)
def test_footers(tmp_path, foot):
    check(tmp_path, "Date,Close", ISO + ",{c}", foot)
