"""Finding the stretches in which a casino swapped its fair die for a loaded one."""

from .detector import CheatDetector, Report
from .dice import dice_model, simulate, textbook_model
from .reading import read_rolls

__all__ = ["CheatDetector", "Report", "dice_model", "read_rolls", "simulate", "textbook_model"]
