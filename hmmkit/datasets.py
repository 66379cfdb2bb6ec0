"""Small real data sets that come with hmmkit."""

from importlib.resources import files

import pandas as pd


def load_oil_prices() -> pd.Series:
    """Load the daily spot price of West Texas Intermediate crude oil, 1986 to January 2019.

    The figures are the U.S. Energy Information Administration's, and in the public domain.

    Returns
    -------
    Series of shape (8321,)
        Dollars a barrel, by date.
    """
    with files("hmmkit_data").joinpath("wti.csv").open() as file:
        return pd.read_csv(file, index_col="date", parse_dates=True)["WTI"]
