import json
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from hmmkit_apps import cli
from hmmkit_apps.casino import CheatDetector, dice_model, read_rolls, simulate, textbook_model
from tests.published import DURBIN_ROLLS, DURBIN_STRETCHES, DURBIN_TEXT


def test_durbins_figure():
    model = textbook_model()
    assert model.log_likelihood(DURBIN_ROLLS) == pytest.approx(-516.927712, abs=1e-6)
    assert model.decode(DURBIN_ROLLS)[0] == pytest.approx(-539.494003, abs=1e-6)
    report = CheatDetector().fit(DURBIN_ROLLS).report(DURBIN_ROLLS)
    assert report.cheating
    assert [
        *zip(report.stretches["start"], report.stretches["end"], strict=True)
    ] == DURBIN_STRETCHES
    assert_allclose(report.rolls["p_loaded"][:2], [0.1896392686, 0.1521687062], atol=1e-5)


def test_three_dice():
    model = dice_model({6: 6, 4: 4, 8: 8}, np.full((3, 3), 1 / 3))
    rolls = [1, 6, 3, 5, 2, 7, 3, 5, 2, 4, 3, 6, 1, 5, 4]
    assert model.log_likelihood(rolls) == pytest.approx(-30.237285)
    assert model.predict(rolls).tolist() == [4, 6, 4, 6, 4, 8, 4, 6, 4, 4, 4, 6, 4, 6, 4]
    assert_allclose(model.forecast(rolls).probs[0] * 72, [13, 13, 13, 13, 7, 7, 3, 3])


def test_honest_rolls_raise_few_alarms(rng):
    reports = [
        CheatDetector().fit(rolls := rng.integers(1, 7, n)).report(rolls) for n in [30, 300] * 20
    ]
    assert sum(report.cheating for report in reports) <= 2
    quiet = [report for report in reports if not report.cheating]
    assert all(report.stretches.empty and report.rolls["p_loaded"].max() < 0.5 for report in quiet)


def test_the_learned_model_labels_as_well_as_the_true_one():
    rolls, dice = simulate(20_000, 0)
    detector = CheatDetector("learn").fit(rolls)
    assert_allclose(detector.model_.emission_.probs_[0], 1 / 6)
    assert (detector.predict(rolls) == dice).mean() > (
        textbook_model().predict(rolls) == dice
    ).mean() - 0.02


@pytest.mark.parametrize("sides", [2, 4, 6, 20])
def test_any_die_loaded_on_any_face(sides):
    rolls = sides + 1 - simulate(3000, 0, sides=sides)[0]
    detector = CheatDetector().fit(rolls)
    assert (detector.sides_, detector.learned_) == (sides, True)
    assert detector.report(rolls).cheating
    assert detector.report(rolls).next_roll.idxmax() == 1


def test_a_larger_loaded_die_gives_itself_away():
    rolls, _ = simulate(300, 0, loaded_sides=8)
    report = CheatDetector(loaded_sides=8).fit(rolls).report(rolls)
    assert report.log10_evidence == np.inf
    assert_allclose(report.rolls["p_loaded"][rolls > 6], 1)


@pytest.mark.parametrize(
    ("stray", "message"),
    [(7, "Roll 301 is 7"), (0, "Roll 301 is 0"), (2.5, "Roll 301 is 2.5"), (66, "Roll 301 is 66")],
)
def test_a_stray_roll_is_named(stray, message):
    with pytest.raises(ValueError, match=message):
        CheatDetector().fit([*DURBIN_ROLLS, stray])


@pytest.mark.parametrize(
    "text",
    [
        "315662",
        "315 662\n",
        "31 56 62",
        "3 1 5 6 6 2",
        "[3, 1, 5, 6, 6, 2]",
        "3,1,5\n6,6,2\n",
        "3;1;5;6\r\n\r\n6;2",
        "Rolls: 3 1 5\nRolls: 6 6 2",
        "Table 4, Friday\n\n3\n1\n5\n6\n6\n2 # last\n",
        "roll\n3.0\n1.0\n5.0\n6.0\n6.0\n2.0\n",
        "1,3\n2,1\n3,5\n4,6\n5,6\n6,2\n",
        "My game\nT;ROLL;table\n1;3;2\n2;1;2\n;;\n3;5;2\n4;6;1\n5;6;1\n6;2;1\n",
        't,roll,note\n#DIV/0!,3,"two\nlines"\n#N/A,1,\n3,5,\n4,6,\n5,6,\n6,2,\n',
        ',who,Wurf\n0,a,3\n1,b,1\n2,"c, d",5\n3,a,6\n4,b,6\n5,c,2\n',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_rolls_as_people_write_them(text, encoding, tmp_path):
    (path := tmp_path / "rolls").write_bytes(text.encode(encoding))
    assert read_rolls(path).tolist() == [3, 1, 5, 6, 6, 2]


def test_faces_of_two_digits(tmp_path):
    (path := tmp_path / "rolls").write_text("12 3 20 7")
    assert read_rolls(path).tolist() == [12, 3, 20, 7]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rolls"),
        ("3 1 x 5", "Line 1 holds 'x 5'"),
        ("3 -1 5", "Line 1"),
        ("t,roll\n1,2\n2,\n3,4", "Line 3"),
        ("3\n2.5", "2.5 is not"),
        ("a,b\n1,2\n3,4", "Which column"),
        ("t,roll\n1,2\n2,six", "Line 3 holds 'six'"),
    ],
)
def test_unclear_files_name_their_cause(text, message, tmp_path):
    (path := tmp_path / "rolls").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_rolls(path)


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rolls.txt").write_text(DURBIN_TEXT)

    def run(arguments):
        monkeypatch.setattr(sys, "argv", ["hmmkit", "casino", *arguments.split()])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code or capsys.readouterr().out

    return run


def test_command(run, tmp_path):
    assert "rolls 79-112" in run("rolls.txt --save model --plot rolls.png --output rolls.csv")
    assert (tmp_path / "rolls.png").read_bytes().startswith(b"\x89PNG")
    again = json.loads(run("rolls.txt --model model --json"))
    assert_allclose(again["p_loaded"], pd.read_csv("rolls.csv")["p_loaded"], atol=1e-6)
    assert "labelled right" in run("--seed 0")
    assert "overwritten" in run("rolls.txt --output rolls.txt")
    assert "not an hmmkit model" in run("rolls.txt --model rolls.txt")
    assert run("absent.txt").startswith("Error: Cannot open absent.txt")


@pytest.mark.parametrize(
    "text",
    [
        "n,x\n1,3\n2,6\n3,299994,5\n5,1\n",
        "n,roll\n1,3\n2," + "x" * 9000,
        'n,roll\n1,3\n2,"4\n' + "3,5\n" * 50_000,
    ],
    ids=["ragged", "long", "quote"],
)
def test_damaged_tables_get_short_messages(text, tmp_path):
    (path := tmp_path / "rolls").write_text(text)
    with pytest.raises(ValueError, match=r"^(Which column|Line 3).{,200}$"):
        read_rolls(path)
