import json
import re

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from typer.testing import CliRunner

import hmmkit
from hmmkit_apps.cli import app
from hmmkit_apps.regimes import PortfolioRisk, RegimeDetector
from hmmkit_apps.regimes.presentation.options import parse_weights
from tests.applications.regimes.markets import bars, from_returns, spoiled, switching, wandering

PRICES = switching(rounds=1, length=130)[0].rename_axis("Date")


def run(line):
    return CliRunner().invoke(app, ["regimes", *line.split()], catch_exceptions=False)


def report(line):
    return json.loads(run(f"{line} --json").stdout)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PRICES.to_csv("prices.csv")


def test_the_demo_prints_a_summary():
    text = run("--demo").stdout
    assert re.search(r"Now: normal, probability \d+%, since 2018-", text)
    for part in ("8,321 prices", "Usual length", "Transitions", "Value at risk", "In sample"):
        assert part in text
    assert "1991-01-17: a move of -33.4% is believed" in text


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
    assert re.search(rf"{dates[310]}: a move of -\d\d.\d% is an unadjusted split", text)
    assert f"{dates[350]}: the price, -3.000, is not positive" in text


def test_a_split_can_be_declared():
    PRICES.where(PRICES.index < "2015-03-02", PRICES / 1.5).to_csv("split.csv")
    assert "2015-03-02: a move of -3" in " ".join(report("split.csv")["notes"])
    declared, clean = report("split.csv --split 2015-03-02=3:2"), report("prices.csv")
    assert declared["anomalies"][0]["ratio"] == pytest.approx(1.5)
    assert pd.DataFrame(declared["regimes"])["volatility"].tolist() == pytest.approx(
        pd.DataFrame(clean["regimes"])["volatility"].tolist()
    )


def test_a_held_label_says_why():
    moves = np.diff(np.log(PRICES))
    from_returns(np.append(moves[:290], moves[:25])).to_csv("calming.csv")
    text = " ".join(run("calming.csv").stdout.split())
    assert "Now: turbulent, held since" in text
    assert re.search(r"point to calm \(.*\), but a label stands for 63 days", text)


def test_a_daily_job_gives_the_full_runs_answers():
    table = bars(wandering(900))
    table[:880].to_csv("history.csv")
    table.to_csv("all.csv")
    run("history.csv --save model")
    full = report("all.csv --model model --csv full.csv")
    for end in (883, 888, 892, 896, 900):
        table[end - 5 : end].to_csv("latest.csv")
        daily = report("latest.csv --model model --save model --csv daily.csv")
        rows = pd.read_csv("full.csv", index_col=0)[end - 5 : end]
        assert_frame_equal(pd.read_csv("daily.csv", index_col=0), rows)
    assert daily["current"]["since"] == full["current"]["since"]
    assert daily["forecast"][-1] == pytest.approx(full["forecast"][-1])
    table[-5:].mul([1, 1, 1.01, 1, 1], axis=0).to_csv("revised.csv")
    with pytest.raises(ValueError, match=f"{table.index[-3]:%F} was revised"):
        run("revised.csv --model model")


def test_backtests_are_in_every_output(tmp_path):
    methods = report("prices.csv --level 0.99 --html page")["backtest"]["methods"]
    assert [row["method"] for row in methods] == ["hmmkit", "RiskMetrics", "historical simulation"]
    for text in (run("prices.csv").stdout, (tmp_path / "page").read_text(encoding="utf-8")):
        assert all(name in text for name in ("Kupiec", "Christoffersen", "Basel", "RiskMetrics"))


@pytest.mark.parametrize("weights", ["PRICES=0.75,other=-25%", "0.75,-0.25", "weights.csv"])
def test_a_portfolio_of_several_files(tmp_path, weights):
    other = switching(rounds=1, length=130, seed=1)[0][20:]
    other.to_csv("other.csv")
    (tmp_path / "weights.csv").write_text("Our book\nTicker;Weight\nprices;0,75\nOTHER;-25 %\n")
    found = report(f"prices.csv other.csv --weights {weights} --horizon 1")
    holdings = pd.DataFrame(found["holdings"]).set_index("ticker")
    market = {"prices": PRICES, "other": other}
    expected = PortfolioRisk([0.75, -0.25]).fit(market).contributions(market)
    assert_frame_equal(holdings, expected)
    assert holdings["value_at_risk"].sum() == pytest.approx(found["forecast"][0]["value_at_risk"])


@pytest.mark.parametrize(
    "text",
    [
        "A,0.6\nB,0.4\n",
        "Weight (%)\tSector\tSymbol\n60\tOil\tA\n40\tGas\tB\n100\t\tTotal\n",
        ",weight\nA,60%\n\nB,40%\n",
    ],
)
def test_a_file_of_weights_may_have_any_usual_layout(tmp_path, text):
    (tmp_path / "weights").write_text(text)
    assert parse_weights("weights", []) == {"A": 0.6, "B": 0.4}


@pytest.mark.parametrize("text", ["Ticker,Weight\nA,n/a\nB,0.4", "A,\nB,0.4", "A,0,6\nB,0,4", ""])
def test_no_holding_is_dropped_for_a_bad_weight(tmp_path, text):
    (tmp_path / "weights").write_text(text)
    with pytest.raises(ValueError, match=r"(?i)weight"):
        parse_weights("weights", [])


def test_a_portfolios_tickers_stay_text(tmp_path):
    pd.DataFrame({"<b>$x^$": PRICES, "茅台": PRICES[::-1].to_numpy()}).to_csv("wide.csv")
    assert "<b>$x^$" in run("wide.csv --weights equal --html page").stdout
    page = (tmp_path / "page").read_text(encoding="utf-8")
    assert "&lt;b&gt;$x^$" in page
    assert "Correlations in each regime" in page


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
        ("prices.csv --weights IBM=1", "no ticker 'IBM'"),
        ("prices.csv --weights prices=lots", "Cannot read the weight"),
        ("prices.csv --split 3:2", "Cannot read the split"),
        ("prices.csv --returns yes", "must be fraction"),
        ("prices.csv --level 95", "between 0 and 1"),
    ],
)
def test_bad_options_are_explained(line, message):
    with pytest.raises((ValueError, OSError), match=message):
        run(line)
