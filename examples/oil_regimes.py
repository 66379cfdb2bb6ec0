"""
Calm and wild oil prices
========================

Fit two states to daily returns, and see when each held and whether the model suits the data.
"""

import matplotlib.pyplot as plt
import numpy as np

from hmmkit import HMM
from hmmkit.datasets import load_oil_prices
from hmmkit.emissions import StudentT
from hmmkit.plots import DensityDisplay, ResidualDisplay, StateDisplay

returns = np.log(load_oil_prices()).diff().rename("daily return")
model = HMM(StudentT(), states=["calm", "wild"], random_state=0).fit(returns)
print(model.summary(returns))

figure, axes = plt.subplot_mosaic("AA;BC", figsize=(9, 6), layout="constrained")
StateDisplay.from_estimator(model, returns, ax=axes["A"])
DensityDisplay.from_estimator(model, returns, ax=axes["B"])
ResidualDisplay.from_estimator(model, returns, ax=axes["C"])
plt.show()
