"""Reading tagged corpora, and cutting plain text into tokens."""

from .conll import read_conll
from .tokens import tokenize

__all__ = ["read_conll", "tokenize"]
