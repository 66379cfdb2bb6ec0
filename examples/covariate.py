"""
What drives the switches
========================

A simulated bird feeds more as the tide falls. Recover that from its pecks, with confidence bands.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import expit

from hmmkit import HMM
from hmmkit.chains import Covariates
from hmmkit.emissions import Poisson
from hmmkit.plots import CovariateDisplay, StateDisplay

rng = np.random.default_rng(0)
feeding, rows = False, []
for tide in 2 * np.sin(np.arange(1500) / 12):
    feeding ^= rng.random() < expit(-2.5 + (tide if feeding else -tide))
    rows.append((rng.poisson(9 if feeding else 2), tide))
table = pd.DataFrame(rows, columns=["pecks", "tide"])

model = HMM(Poisson(), chain=Covariates("tide"), states=["resting", "feeding"], random_state=0)
print(model.fit(table).summary(table, errors=True))

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
StateDisplay.from_estimator(model, table[:250], ax=left)
CovariateDisplay.from_estimator(model, table, ax=right)
plt.show()
