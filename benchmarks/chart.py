"""Draw the README's chart from the times that ``benchmarks.speed --json`` wrote."""

import argparse
import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.workloads import SMALL, STANDARD

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("times", type=Path)
parser.add_argument("--output", type=Path, default=Path("docs/images/speed.png"))
options = parser.parse_args()
times = json.loads(options.times.read_text())

shown = {name: w for name, w in (SMALL | STANDARD).items() if not name.startswith("40")}
figure = Figure(figsize=(13.5, 3.4), layout="constrained")
ax, x = figure.subplots(), np.arange(len(shown))
for i, call in enumerate(["EM pass", "predict", "predict_proba", "score"]):
    ratios = [times[name][call]["hmmlearn"] / times[name][call]["hmmkit"] for name in shown]
    bars = ax.bar(x + (i - 1.5) * 0.22, ratios, 0.22, label=call)
    ax.bar_label(bars, [f"{ratio:.{int(ratio < 10)}f}" for ratio in ratios], fontsize=7)
ax.set_xticks(x, [f"{name}\n{workload.n_states} states" for name, workload in shown.items()])
ax.set(yscale="log", ylabel="times as fast as hmmlearn, on one thread", ylim=(1, None))
ax.tick_params("x", labelsize=8)
ax.yaxis.set_major_formatter("{x:.0f}×")
ax.spines[["top", "right"]].set_visible(False)
ax.legend(ncols=4, frameon=False, loc="upper left")
figure.savefig(options.output, dpi=110)
