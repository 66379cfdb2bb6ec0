"""False alarms, detections and labelling accuracy of the loaded-dice detector."""

import numpy as np

from benchmarks.timing import header, row
from hmmkit_apps.casino import CheatDetector, simulate, textbook_model


def alarms(sequences):
    return sum(CheatDetector().fit(rolls).report(rolls).cheating for rolls in sequences)


def main():
    rng = np.random.default_rng(0)
    header("Measure", "Result")
    for n in 300, 3000:
        row(f"Alarms on 200 fair sequences of {n:,} rolls", alarms(rng.integers(1, 7, (200, n))))
    row(
        "Alarms on 200 textbook sequences of 300 rolls",
        alarms(simulate(300, rng)[0] for _ in range(200)),
    )
    rolls, dice = simulate(20_000, rng)
    for name, model in ("learned", CheatDetector("learn").fit(rolls)), ("true", textbook_model()):
        row(
            f"Labels right on 20,000 rolls, {name} model",
            f"{np.mean(model.predict(rolls) == dice):.1%}",
        )


if __name__ == "__main__":
    main()
