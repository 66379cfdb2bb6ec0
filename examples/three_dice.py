"""
Three dice
==========

Tell which of three dice, with 6, 4 or 8 sides, gave each roll, and what comes next.
"""

import numpy as np

from hmmkit_apps.casino import dice_model

model = dice_model({"D6": 6, "D4": 4, "D8": 8}, transmat=np.full((3, 3), 1 / 3))
rolls = [1, 6, 3, 5, 2, 7, 3, 5, 2, 4, 3, 6, 1, 5, 4]
print(f"Log-likelihood: {model.log_likelihood(rolls):.6f}")
print("Dice:", *model.predict(rolls))

ahead = model.forecast(rolls)
for face, probability in zip(ahead.symbols, ahead.probs[0], strict=True):
    print(f"Next roll is {face}: {probability * 72:.0f}/72")
