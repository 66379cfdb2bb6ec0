"""
Weather from moods
==================

Guess the weather from someone's moods, by brute force and by Viterbi.
"""

from itertools import product

import numpy as np

from hmmkit import HMM
from hmmkit.emissions import Categorical

weather = ["cloudy", "rainy", "sunny"]
moods = ["happy", "sad", "neither"]
moves = np.array([[0.1, 0.6, 0.3], [0.7, 0.1, 0.2], [0.4, 0.4, 0.2]])
feelings = np.array([[0.15, 0.2, 0.65], [0.05, 0.7, 0.25], [0.8, 0.1, 0.1]])
model = HMM.from_params("stationary", moves, Categorical.from_params(feelings, moods), weather)

seen = ["happy", "happy", "sad"]
columns = [moods.index(mood) for mood in seen]
paths = {
    " ".join(weather[state] for state in path): model.startprob_[path[0]]
    * moves[path[:-1], path[1:]].prod()
    * feelings[path, columns].prod()
    for path in product(range(3), repeat=3)
}
for path in sorted(paths, key=paths.get, reverse=True):
    print(f"{path:<22}{paths[path]:.9f}")

score, best = model.decode(seen)
print(f"Viterbi: {' '.join(best)} {np.exp(score):.9f}")
