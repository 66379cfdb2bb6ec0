"""
Three boxes
===========

Balls drawn from three boxes, from chapter 10 of Li Hang's Statistical Learning Methods.
"""

import numpy as np

from hmmkit import HMM
from hmmkit.emissions import Categorical

model = HMM.from_params(
    startprob=[0.2, 0.4, 0.4],
    transmat=[[0.5, 0.2, 0.3], [0.3, 0.5, 0.2], [0.2, 0.3, 0.5]],
    emission=Categorical.from_params([[0.5, 0.5], [0.4, 0.6], [0.7, 0.3]], ["red", "white"]),
    states=["box 1", "box 2", "box 3"],
)
balls = ["red", "white", "red"]
score, boxes = model.decode(balls)
print(f"Probability of the balls: {np.exp(model.log_likelihood(balls)):.6f}")
print(f"Most likely boxes: {', '.join(boxes)}, with probability {np.exp(score):.4f}")
