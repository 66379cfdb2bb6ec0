"""A progress bar for a known number of draws."""

import sys
import time

from hmmkit.learning.progress import Progress


class Countdown(Progress):
    """Counts the draws of all chains, once they have taken long. Closing it stops other threads."""

    def __init__(self, total: int) -> None:
        super().__init__()
        self.total = total

    def count(self) -> None:
        """Count a draw."""
        if self._closed:
            raise KeyboardInterrupt
        self._passes += 1
        if time.monotonic() > self._due:
            from tqdm import tqdm

            with self._lock:
                if self._bar is None:
                    watched = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
                    shown = {"leave": False, "disable": self._closed or not watched}
                    self._bar = tqdm(None, "Sampling", self.total, initial=self._passes, **shown)
                self._due = time.monotonic() + 0.1
                self._bar.update(self._passes - self._bar.n)
