"""
The dishonest casino
====================

A casino sometimes swaps a fair die for a loaded one (Durbin and others, 1998). Compare what a
player can know at the table with what hindsight adds.
"""

import matplotlib.pyplot as plt

from hmmkit_apps.casino import textbook_model

model = textbook_model()
rolls, dice = model.sample(400, random_state=1)
print(f"Viterbi names the die for {(model.predict(rolls) == dice).mean():.0%} of the rolls.")

figure, ax = plt.subplots(figsize=(9, 3), layout="constrained")
ax.fill_between(range(len(rolls)), dice == "loaded", step="mid", color="0.88", label="loaded")
ax.plot(model.filter(rolls)[:, 1], linewidth=1, label="from the rolls so far")
ax.plot(model.predict_proba(rolls)[:, 1], label="from all rolls")
ax.set(xlabel="roll", ylabel="probability of the loaded die")
figure.legend(loc="outside upper center", ncols=3, frameon=False)
plt.show()
