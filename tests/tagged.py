"""A made-up corpus of names."""

import numpy as np


def names(n_sentences, seed, scheme="BIO"):
    """Give sentences and tags. Persons follow "met" and places "in"; names hardly ever recur."""
    rng, sentences, tags = np.random.default_rng(seed), [], []
    for _ in range(n_sentences):
        words, own = [], []
        for kind in rng.choice(["PER", "LOC"], rng.integers(1, 4)):
            words += [str(rng.choice(["we", "they", "then"])), "met" if kind == "PER" else "in"]
            own += ["O", "O"]
            for repeat in range(1 + (rng.random() < 0.02)):
                length = rng.integers(1, 4)
                words += [
                    "".join(rng.choice(list("aeiklmnorst"), 5)).title() for _ in range(length)
                ]
                roles = ["B" if scheme != "IOB1" or repeat else "I"] + ["I"] * (length - 1)
                if scheme == "BIOES":
                    roles[-1] = "E" if length > 1 else "S"
                own += [f"{role}-{kind}" for role in roles]
        sentences.append(words)
        tags.append(own)
    return sentences, tags
