import bz2
import gzip
import io
import lzma
import zipfile

import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from hmmkit_apps.regimes import read_price_tables, read_prices
from hmmkit_apps.regimes.reading import containers
from tests.applications.regimes.markets import switching

# pandas leans on a default of calamine that is to change.
pytestmark = pytest.mark.filterwarnings("ignore:The default load_merged_cells:DeprecationWarning")

PRICES = switching()[0][:40].rename_axis("Date")
TEXT = PRICES.to_csv().encode()


def zipped(**members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name.replace("_", "."), content)
    return data.getvalue()


def workbook(**sheets):
    with pd.ExcelWriter(data := io.BytesIO(), engine="openpyxl") as writer:
        for name, table in sheets.items():
            table.to_excel(writer, sheet_name=name, startrow=2, startcol=1)
    return data.getvalue()


BOOK = workbook(About=pd.Series(["From our vendor"]), Data=PRICES)
PACKED = {
    "gzip": gzip.compress(TEXT),
    "bzip2": bz2.compress(TEXT),
    "quick bzip2": bz2.compress(TEXT, 1),
    "xz": lzma.compress(TEXT),
    "zip": zipped(README_txt="Prices", prices_csv=TEXT),
    "workbook": BOOK,
    "zipped workbook": zipped(prices_xlsx=BOOK),
    "text named as a workbook": TEXT,
}


@pytest.mark.parametrize("kind", PACKED)
def test_the_first_bytes_say_what_a_file_is(tmp_path, kind):
    (tmp_path / "prices.xls").write_bytes(PACKED[kind])
    for source in (tmp_path / "prices.xls", io.BytesIO(PACKED[kind])):
        prices = read_prices(source)
        assert prices.index.tolist() == PRICES.index.tolist()
        assert_allclose(prices, PRICES)


def test_a_text_stream_is_read_and_left_open():
    assert_allclose(read_prices(stream := io.StringIO(TEXT.decode())), PRICES)
    assert not stream.closed


@pytest.mark.parametrize(
    "data", [workbook(A=PRICES, B=2 * PRICES), zipped(A_csv=TEXT, B_csv=(2 * PRICES).to_csv())]
)
def test_sheets_and_members_are_tickers(data):
    assert [table.attrs["ticker"] for table in read_price_tables(io.BytesIO(data))] == ["A", "B"]
    assert_allclose(read_prices(io.BytesIO(data), "b"), 2 * PRICES)


@pytest.mark.parametrize("kind", ["gzip", "xz", "zip", "workbook"])
def test_a_large_or_damaged_file_is_refused(monkeypatch, kind):
    with pytest.raises(ValueError, match="damaged"):
        read_prices(io.BytesIO(PACKED[kind][:-40]))
    monkeypatch.setattr(containers, "MOST_UNPACKED", 500)
    monkeypatch.setattr(containers, "MOST_WORKBOOK", 500)
    with pytest.raises(ValueError, match="more than the limit"):
        read_prices(io.BytesIO(PACKED[kind]))


def test_a_stray_cell_in_the_far_corner_is_refused():
    book = openpyxl.load_workbook(io.BytesIO(BOOK))
    book["Data"]["XFD1048576"] = "x"
    book.save(data := io.BytesIO())
    with pytest.raises(ValueError, match=r"reaches to XFD1048576"):
        read_prices(io.BytesIO(data.getvalue()))


WIDE = pd.DataFrame(
    {name: PRICES + at for at, name in enumerate(["7203.T", "BRK.A", "BRK.B", "^GSPC", "AAPL"])}
).to_csv()


@pytest.mark.parametrize(
    ("ticker", "found"),
    [("7203", "7203.T"), ("brk.b", "BRK.B"), ("gspc", "^GSPC"), ("aapl.us", "AAPL")],
)
def test_a_ticker_matches_in_any_case_and_without_its_exchange(ticker, found):
    assert read_prices(io.StringIO(WIDE), ticker).name == found


@pytest.mark.parametrize(
    ("ticker", "message"), [("BRK", "could be BRK.A, BRK.B"), ("7203.HK", "no ticker")]
)
def test_a_doubtful_ticker_is_refused(ticker, message):
    with pytest.raises(ValueError, match=message):
        read_prices(io.StringIO(WIDE), ticker)


def test_an_archive_that_lost_bytes_is_called_damaged():
    data = zipped(prices_csv=TEXT)
    with pytest.raises(ValueError, match="is damaged"):
        read_prices(io.BytesIO(data[:60] + data[70:]))
