"""The ``hmmkit casino`` command."""

import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from .outputs import check_outputs

if TYPE_CHECKING:
    from ..casino import CheatDetector, Report

app = typer.Typer()

_MOST_SIMULATED = 10_000_000
_MOST_LISTED = 20


class Dice(StrEnum):
    """Where the loaded die comes from."""

    auto = "auto"
    textbook = "textbook"
    learn = "learn"


@app.command()
def casino(
    file: Annotated[
        Path | None, typer.Argument(help="The rolls, or - for standard input. Else simulated.")
    ] = None,
    column: Annotated[str | None, Option(help="A table's column, by name or from 0.")] = None,
    encoding: Annotated[str | None, Option(help="Detected by default.")] = None,
    simulate: Annotated[
        int | None, Option(min=1, max=_MOST_SIMULATED, help="Rolls to simulate; 300 by default.")
    ] = None,
    seed: Annotated[int | None, Option(min=0, help="For the simulation.")] = None,
    dice: Annotated[
        Dice, Option(help="Use the textbook's loaded die, learn it, or take the better.")
    ] = Dice.auto,
    sides: Annotated[int | None, Option(help="Of the fair die; else from the rolls.")] = None,
    loaded_sides: Annotated[int | None, Option(help="Of the loaded die, if different.")] = None,
    model: Annotated[Path | None, Option(help="Apply a saved model.")] = None,
    save: Annotated[Path | None, Option(help="Save the model.")] = None,
    output: Annotated[Path | None, Option(help="Write each roll's probability as CSV.")] = None,
    plot: Annotated[Path | None, Option(help="Draw to a .png, .svg or .pdf file.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print everything as JSON.")] = False,
) -> None:
    """Find the stretches in which a fair die was swapped for a loaded one.

    \b
    Examples:
      hmmkit casino --simulate 1000 --plot rolls.png
      hmmkit casino rolls.txt --dice learn --save casino.joblib
      hmmkit casino tonight.csv --model casino.joblib --output labels.csv
    """  # noqa: D301
    import hmmkit
    from hmmkit.saved import atomic_file

    from .. import casino as library

    if file and simulate:
        raise ValueError("Give a file or --simulate, not both.")
    if model and (sides or loaded_sides or dice is not Dice.auto):
        raise ValueError(
            "A saved model has its dice, so leave out --dice and the numbers of sides."
        )
    check_outputs([file, model], [save, output, plot])
    detector = library.CheatDetector(dice.value, sides=sides, loaded_sides=loaded_sides)
    if model:
        if not isinstance(detector := hmmkit.load(model), library.CheatDetector):
            raise ValueError(f"{model} holds a {type(detector).__name__}, not a casino model.")
        sides, loaded_sides = detector.sides_, detector.loaded_sides
    truth = None
    if file:
        source = sys.stdin.buffer if str(file) == "-" else file
        most = max(sides or 0, loaded_sides or 0) or None
        rolls = library.read_rolls(source, column, sides=most, encoding=encoding)
    else:
        rolls, truth = library.simulate(
            simulate or 300, seed, sides=sides or 6, loaded_sides=loaded_sides
        )
    report = (detector if model else detector.fit(rolls)).report(rolls)

    if save:
        hmmkit.save(detector, save)
    if output:
        with atomic_file(output) as target:
            report.rolls.to_csv(target, float_format="%.6f")
    if plot:
        from ..casino.plot import draw

        with atomic_file(plot) as target:
            draw(report).savefig(target, format=plot.suffix[1:] or "png")
    print(_as_json(report) if as_json else _as_text(detector, report))
    if truth is not None and not as_json:
        right = (report.rolls["die"] == truth).mean()
        print(f"\nThe rolls were simulated, and {right:.1%} of them are labelled right.")


def _as_json(report: "Report") -> str:
    return json.dumps(
        {
            "cheating": report.cheating,
            "log10_evidence": min(report.log10_evidence, sys.float_info.max),
            "stretches": report.stretches.to_dict("records"),
            "next_roll": report.next_roll.to_dict(),
            "p_loaded": report.rolls["p_loaded"].round(6).tolist(),
        }
    )


def _as_text(detector: "CheatDetector", report: "Report") -> str:
    power, stretches = report.log10_evidence, report.stretches
    ratio = (
        f"10^{power:,.0f}"
        if power > 6
        else f"{10**power:,.0f}"
        if power > 1
        else f"{10**power:.2g}"
    )
    evidence = f"the rolls are {ratio} times as likely with cheating as without"
    lines = [f"Rolls: {len(report.rolls):,}, of a die with {detector.sides_} sides."]
    if not report.cheating:
        lines.append(f"No cheating found: {evidence}, and it takes 20.")
    else:
        impossible = "the fair die cannot show some of these faces"
        faces = " ".join(f"{p:.2f}" for p in detector.model_.emission_.parameters()["probs"][1])
        lines += [
            f"Cheating found: {impossible if power == float('inf') else evidence}.",
            f"The loaded die ({'learned' if detector.learned_ else 'textbook'}): {faces}",
            "",
            f"Loaded stretches: {len(stretches):,}, of {stretches['length'].sum():,} rolls.",
        ]
        for start, end, _, confidence in stretches.head(_MOST_LISTED).itertuples(index=False):
            lines.append(f"  rolls {f'{start}-{end}':<15} probability {confidence:.0%}")
        if len(stretches) > _MOST_LISTED:
            lines.append("  ... --output or --json gives all.")
    odds = "  ".join(f"{face}: {p:.1%}" for face, p in report.next_roll.items())
    return "\n".join([*lines, "", f"Next roll:  {odds}"])
