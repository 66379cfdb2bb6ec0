"""The picture of a casino report."""

from matplotlib.figure import Figure

from hmmkit.plots import StateDisplay

from .detector import Report


def draw(report: Report) -> Figure:
    """Plot the rolls shaded by die, above the probability of the loaded one."""
    figure = Figure(figsize=(10, 4.5), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True)
    rolls = report.rolls.rename_axis("roll number")
    StateDisplay(rolls["roll"], rolls["die"].to_numpy(), ["fair", "loaded"]).plot(top)
    top.lines[0].set(linestyle="", marker=".")
    top.set(xlabel="", title="Cheating found" if report.cheating else "No cheating found")
    bottom.plot(rolls["p_loaded"], color="C1")
    bottom.set(xlabel="roll number", ylabel="probability of loaded", ylim=(0, 1))
    return figure
