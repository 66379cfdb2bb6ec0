"""What makes one unit of text: a grapheme, or a run such as a number, a word or a URL.

References
----------
Unicode Standard Annex 29, Unicode Text Segmentation, table 1c.
"""

from . import symbols as sym
from .patterns import Pattern, after, before, chars, literal, many, optional, some

ITSELF = -2  # The unit's symbol is its first character, folded.

MARKS = r"\p{GCB=Extend}\p{GCB=ZWJ}\p{GCB=SpacingMark}"
# Nearly all of a Chinese text is these, each a unit unless a mark follows.
PLAIN = "一-鿿，。、《》“”（）：；「」！？·\0"

_ANY, _MARK = chars(r"\s\S"), chars(MARKS)
# In Indic scripts a virama links the next consonant to its grapheme.
_LINK = (
    chars(r"\p{InCB=Linker}") + chars(r"\p{InCB=Extend}", 0, None) + chars(r"\p{InCB=Consonant}")
)
_MARKS = many(_LINK | _MARK)


def _grapheme() -> Pattern:
    initial, vowel, final = r"\p{GCB=L}", r"\p{GCB=V}", r"\p{GCB=T}"
    middle = (chars(vowel + r"\p{GCB=LV}") + chars(vowel, 0, None)) | chars(r"\p{GCB=LVT}")
    syllable = chars(initial, 0, None) + middle + chars(final, 0, None)
    hangul = syllable | chars(initial, 1, None) | chars(final, 1, None)
    flag = chars(r"\p{GCB=RI}", 2, 2)
    picture = chars(r"\p{Extended_Pictographic}")
    emoji = picture + many(chars(r"\p{GCB=Extend}", 0, None) + literal("\u200d") + picture)
    control, prepend = chars(r"\p{GCB=Control}\r\n"), r"\p{GCB=Prepend}"
    core = hangul | flag | emoji | _LINK | ~control + _ANY
    return control | (chars(prepend, 0, None) + core | chars(prepend, 1, None)) + _MARKS


_GRAPHEME = _grapheme()

_DIGIT = chars(r"\d") + ~_MARK  # A digit under a mark is a keycap emoji.
_DIGITS = some(_DIGIT)
_THOUSANDS = literal(",") + chars(r"\d", 3, 3)
_FIGURE = _DIGITS + many(_THOUSANDS + ~(chars(r"\d") | _MARK)) + many(chars(".:．") + _DIGITS)
_PERCENT = chars("%％‰")

_ASCII, _ALPHANUMERIC = "A-Za-z", "A-Za-z0-9"
_AT_LETTER = before(chars(r"\p{L}--\p{Han}"))
_LETTER = chars(_ASCII) + ~_MARK | _AT_LETTER + _GRAPHEME
# The digits of MP3 belong to the word; those of GDP3.5% and USD1,000 do not.
_SERIAL = _DIGITS + ~(optional(literal(".") + chars(r"\d", 1, None)) + _PERCENT | _THOUSANDS)
_PART = some(_LETTER | _SERIAL)
_SHARP = literal("++") | after("CFcf") + literal("#")
_WORD = many(_DIGIT) + _AT_LETTER + _PART + many(chars("-'’._&") + _PART) + optional(_SHARP)

_HOST = chars(_ALPHANUMERIC) + chars(f"-{_ALPHANUMERIC}", 0, 62)
_EMAIL = (
    chars(_ALPHANUMERIC)
    + chars(f"-{_ALPHANUMERIC}._%+'", 0, 63)
    + literal("@")
    + _HOST
    + some(literal(".") + _HOST)
)

_STOPS, _SOLID = ".,;:!?", f"-{_ALPHANUMERIC}_~/#@$&*+=%|"  # A URL does not end in a stop.
_BRACKETED = chars(r"(\[") + chars(_SOLID + _STOPS, 0, None) + chars(r")\]")
_SUBDOMAIN = _HOST + literal(".")
_DOMAIN = sum([optional(_SUBDOMAIN)] * 4, _SUBDOMAIN) + chars("a-z", 2, 6)
_PORT = literal(":") + chars(r"\d", 1, None)
_URL = (
    chars(_ASCII, 2, 8) + literal("://")
    | chars("Ww", 3, 3) + literal(".")
    | _DOMAIN + before(optional(_PORT) + literal("/") + chars("!-~"))
) + some(chars(_STOPS, 0, None) + (chars(_SOLID, 1, None) | _BRACKETED))

_KEYCAP = chars(r"#*\d") + optional(literal("\ufe0f")) + literal("\u20e3")
_AT_SIGN = before(chars(r"\p{S}\p{Extended_Pictographic}\p{Cf}--○") | _KEYCAP)
_BLANKS = chars(r"[\s--\p{Cc}]\t", 1, None)
_DASHES = chars(r"\.", 2, None) | chars("…", 1, None) | chars("—", 1, None)
_IN_CHINESE = before(chars(PLAIN)) | ~_ANY

# The first that matches gives the unit its symbol.
UNITS = [
    (sym.SMALL_NUMBER, chars(r"\d", 1, 2) + _IN_CHINESE),
    (sym.YEAR, chars(r"\d", 4, 4) + _IN_CHINESE),
    (sym.NUMBER, chars(r"\d", 1, None) + _IN_CHINESE),
    (ITSELF, chars("A-Za-zＡ-Ｚａ-ｚ") + before(chars("一-鿿"))),  # T恤 and A股 are words.
    (sym.FOREIGN, chars(_ASCII, 1, None) + _IN_CHINESE),
    (sym.EDGE, literal("\r\n") | chars(r"\p{Cc}--\t") | _BLANKS + _MARKS),
    (sym.SIGN, (_EMAIL | _URL) + _MARKS),
    (sym.PERCENTAGE, _FIGURE + _PERCENT + _MARKS),
    (sym.FOREIGN, _WORD + _MARKS),
    (sym.NUMBER, _FIGURE),
    (sym.SIGN, _AT_SIGN + _GRAPHEME),
    (ITSELF, _DASHES + _MARKS | _GRAPHEME),
]
