"""Check the price reader on vendors' files, and time it on a large file of minute bars.

python -m benchmarks.price_files --shared PATH [--rows 5000000]
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from hmmkit_apps.regimes import read_prices


def differences(folder, row):
    """Name the facts of one row of expected.csv that the reader does not reproduce."""
    try:
        prices = read_prices(folder / row.file, row.ticker or None)
    except ValueError as error:
        return [str(error)]
    checks = {
        "column": prices.name == row.price_column.split(" (")[0],
        "rows": len(prices) == row.usable_rows,
        "first date": prices.index[0] == pd.Timestamp(row.first_date),
        "last date": prices.index[-1] == pd.Timestamp(row.last_date),
        "first price": np.isclose(prices.iloc[0], row.first_price, rtol=1e-12, atol=0),
        "last price": np.isclose(prices.iloc[-1], row.last_price, rtol=1e-12, atol=0),
        "sum": abs(prices.sum() - row.price_sum) < 1e-5,
    }
    return [name for name, passed in checks.items() if not passed]


def check_files(folder):
    expected = pd.read_csv(folder / "expected.csv", keep_default_na=False)
    right = 0
    for row in expected.itertuples():
        if wrong := differences(folder, row):
            print(f"{row.file} {row.ticker}: {', '.join(wrong)}")
        right += not wrong
    print(f"{right} of {len(expected)} series in {expected.file.nunique()} files read as expected")
    return right == len(expected)


def write_minute_bars(path, rows):
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        file.write("Date,Open,High,Low,Close,Volume\n")
        for start in range(0, rows, 100_000):
            minutes = np.arange(start, min(start + 100_000, rows)).astype("m8[m]")
            times = (np.datetime64("2010-01-01T00:00:00") + minutes).astype(str).tolist()
            closes = 100 * np.exp(rng.normal(0, 3e-4, len(times)).cumsum())
            prices = [f"{close:.4f}" for close in closes.tolist()]
            file.writelines(
                f"{t},{p},{p},{p},{p},1200\n" for t, p in zip(times, prices, strict=True)
            )


def measure(path):
    start = time.process_time()
    rows = len(read_prices(path))
    seconds = time.process_time() - start
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    print(f"{rows:,} minute bars: {seconds:.1f} s of CPU, {peak:.2f} GB at the peak", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, help="the folder that holds prices/expected.csv")
    parser.add_argument("--rows", type=int, default=5_000_000, help="0 skips the timing")
    options = parser.parse_args()
    passed = options.shared is None or check_files(options.shared / "prices")
    for rows in (options.rows // 5, options.rows) if options.rows else ():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "bars.csv"
            write_minute_bars(path, rows)
            # A fresh process, so that the peak is the reader's own.
            process = multiprocessing.get_context("spawn").Process(target=measure, args=(path,))
            process.start()
            process.join()
    sys.exit(not passed)


if __name__ == "__main__":
    main()
