import json
import re

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import hmmkit
from hmmkit_apps.cli import app
from hmmkit_apps.regimes import RegimeDetector
from tests.applications.regimes.markets import spoiled, switching

PRICES = switching(rounds=1, length=130)[0].rename_axis("Date")


def run(line):
    return CliRunner().invoke(app, ["regimes", *line.split()], catch_exceptions=False)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PRICES.to_csv("prices.csv")


def test_the_demo_prints_a_summary():
    text = run("--demo").stdout
    assert re.search(r"Now: normal, probability \d+%, since 2018-", text)
    for part in ("8,321 prices", "Usual length", "Transitions", "Value at risk", "In sample"):
        assert part in text
    assert "split" not in text


def test_json_and_csv_agree_with_the_estimator():
    result = json.loads(run("prices.csv --json --csv out.csv --hindsight --horizon 3").stdout)
    table = pd.read_csv("out.csv", index_col="date")
    detector = RegimeDetector().fit(PRICES)
    assert table["regime"].tolist() == detector.predict(PRICES).tolist()
    assert table["hindsight_regime"].tolist() == detector.predict_hindsight(PRICES).tolist()
    assert table["in_sample"].all()
    assert result["current"]["regime"] == "turbulent"
    since = table.index.get_loc(result["current"]["since"])
    assert table["regime"].iloc[since - 1] != "turbulent"
    assert set(table["regime"].iloc[since:]) == {"turbulent"}
    assert result["current"]["probability"] == pytest.approx(table["p_turbulent"].iloc[-1], 1e-5)
    assert [row["step"] for row in result["forecast"]] == [1, 2, 3]


def test_flaws_are_reported_with_their_dates():
    spoiled(PRICES).to_csv("flawed.csv")
    text = " ".join(run("flawed.csv").stdout.split())
    dates = PRICES.index.strftime("%Y-%m-%d")
    assert re.search(rf"{dates[310]}: a move of -\d\d.\d% looks like an unadjusted split", text)
    assert f"{dates[350]}: the price, -3.000, is not positive" in text


def test_a_saved_model_is_applied_without_a_new_fit():
    table = PRICES.to_frame().assign(Volume=np.random.default_rng(0).integers(100, 900, 391))
    table[:350].to_csv("early.csv")
    table.rename(columns={"Volume": "Volumen"}).to_csv("later.csv")
    first = json.loads(run("early.csv --feature volume --save model --json").stdout)
    second = json.loads(run("later.csv --model model --json --csv out.csv").stdout)
    assert first["regimes"] == second["regimes"]
    assert pd.read_csv("out.csv")["in_sample"].sum() == 350
    assert hmmkit.load("model")["detector"].features == ["Volume"]
    table.resample("W").last().to_csv("weekly.csv")
    with pytest.raises(ValueError, match="fitted on 261 bars a year"):
        run("weekly.csv --model model")


def test_walking_forward_is_out_of_sample(tmp_path):
    result = run(
        "prices.csv --regimes auto --start 2015-10-08 --refit year --csv out.csv --html page"
    )
    table = pd.read_csv("out.csv")
    assert len(table) == 191
    assert not table["in_sample"].any()
    assert "Walk-forward" in result.stdout
    assert "This is out of sample" in (tmp_path / "page").read_text(encoding="utf-8")


def test_every_ticker_is_handled_and_its_name_stays_text(tmp_path):
    name = "=[/b]<script>$x^$"
    pd.DataFrame({name: PRICES - PRICES.median(), "NEW": PRICES[-20:]}).to_csv("wide.csv")
    result = run("wide.csv --all-tickers --csv out.csv --html page")
    page = (tmp_path / "page").read_text(encoding="utf-8")
    assert name in result.stdout
    assert "Differences are modelled" in result.stdout
    assert "Skipped NEW. Too little data" in result.stderr
    assert set(pd.read_csv("out.csv")["ticker"]) == {f"'{name}"}
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert [link[:14] for link in re.findall(r'(?:src|href)="(.*?)"', page)] == 4 * [
        "data:image/png"
    ]
    with pytest.raises(ValueError, match="--ticker, or give --all-tickers"):
        run("wide.csv")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "try --demo"),
        ("prices.csv --csv prices.csv", "would be overwritten"),
        ("prices.csv --html nowhere/page", "folder does not exist"),
        ("prices.csv --model m --regimes 2", "as it was saved"),
        ("prices.csv --regimes 20", "at least 600 price changes"),
        ("prices.csv --regimes many", "whole number"),
        ("prices.csv --level 95", "between 0 and 1"),
    ],
)
def test_bad_options_are_explained(line, message):
    with pytest.raises((ValueError, OSError), match=message):
        run(line)
