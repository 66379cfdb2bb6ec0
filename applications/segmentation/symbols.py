"""The symbols that models see: folded code points, and stand-ins for longer units."""

from functools import cache
from importlib.resources import files

import numpy as np

from .arrays import N_CODES, Ints, to_codes

# Control characters are all read as EDGE, which frees their codes. The first four stand alone.
EDGE, FOREIGN, SIGN, PERCENTAGE, SMALL_NUMBER, YEAR, NUMBER = range(7)
LAST_ALONE = PERCENTAGE

# Classes of symbols. The stand-ins above are the first seven.
NUMERAL, DATE, LETTER, PUNCTUATION, HAN = range(7, 12)
N_CLASSES = 12

_HAN_BLOCKS = (0x3005, 0x3008), (0x3400, 0xA000), (0xF900, 0xFB00), (0x20000, 0x40000)


def _make_classes() -> Ints:
    classes = np.full(N_CODES, PUNCTUATION, np.uint8)
    for begin, end in _HAN_BLOCKS:
        classes[begin:end] = HAN
    classes[: NUMBER + 1] = range(NUMBER + 1)
    classes[ord("A") : ord("Z") + 1] = LETTER
    classes[to_codes("〇○零一二两三四五六七八九十廿百千万亿")] = NUMERAL
    classes[to_codes("年月日时分秒")] = DATE
    return classes


CLASSES = _make_classes()


@cache
def folding() -> Ints:
    """Give each code point's symbol, the same for either width, letter case and script."""
    table = np.arange(N_CODES, dtype=np.int32)
    with files(__package__).joinpath("variants.npz").open("rb") as file, np.load(file) as variants:
        table[variants["traditional"]] = variants["simplified"]
    table[ord("a") : ord("z") + 1] = range(ord("A"), ord("Z") + 1)
    table[ord("！") : ord("～") + 1] = table[ord("!") : ord("~") + 1]
    table[to_codes("「」『』‧•・")] = to_codes("“”‘’···")
    table[:0x20] = table[to_codes("。！？")] = EDGE
    return table
