"""Fine-tuning a trained model on a small corpus."""

import numpy as np

from .arrays import Ints
from .corpus import Corpus
from .features import N_OF_SYMBOLS
from .layout import allot_rows
from .perceptron import held_out_rows, train
from .tags import typical_spread
from .weights import Vocabulary, Weights, index_grams, quantise

# The margin is this share of the model's typical spread, and is worth this many updates.
_MARGIN_SHARE, _MARGIN_UPDATES = 0.2, 50.0
_EPOCHS, _DROPOUT = 10, 0.2


def fine_tune(model: Weights, symbols: Ints, tags: Ints) -> Weights:
    """Go on training from a model's weights, and give a new model that knows the new words too."""
    first_rows = model.grams.to_dict()
    new = [gram for gram in index_grams(symbols)[0].to_dict() if gram not in first_rows]
    firsts, n_rows = allot_rows(np.array(list(map(len, new)), np.intp), len(model.table))
    grams = Vocabulary.of(first_rows | dict(zip(new, firsts.tolist(), strict=True)))
    start = np.zeros((n_rows, model.table.shape[1]), np.float32)
    start[: len(model.table)] = model.table / (_MARGIN_SHARE * typical_spread(model))

    corpus = Corpus(symbols, tags, model.lexicon.to_dict())
    rows, lexicon = held_out_rows(corpus, grams)
    rng = np.random.default_rng(0)
    # The patterns are shared by all text, and a small corpus would pull them its way.
    table = train(corpus, rows, start, range(_EPOCHS), _MARGIN_UPDATES, _DROPOUT, rng, N_OF_SYMBOLS)
    return Weights(quantise(table), grams, lexicon)
