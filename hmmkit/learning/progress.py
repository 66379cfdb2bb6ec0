"""A progress bar that appears once a fit has taken long."""

import sys
import threading
import time
from typing import Any, Self

from hmmkit.learning.em import Expect
from hmmkit.model.component import Statistics
from hmmkit.model.model import Model

_PATIENCE = 2.0  # Seconds.


class Progress:
    """Counts passes, or a `total` of draws, on a terminal or in a notebook.

    Closing it stops the fit's other threads.
    """

    def __init__(self, total: int | None = None) -> None:
        self._due, self._passes, self._closed = time.monotonic() + _PATIENCE, 0, False
        self._total = total
        self._bar: Any = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._closed = True
            if self._bar is not None:
                self._bar.close()

    def watch(self, expect: Expect, stage: str) -> Expect:
        """Wrap an E-step so that each call counts as a pass."""

        def counted(model: Model) -> Statistics:
            self.count(stage, (stats := expect(model))["log_likelihood"])
            return stats

        return counted

    def count(self, stage: str = "Sampling", log_likelihood: float | None = None) -> None:
        """Count a pass or a draw."""
        if self._closed:
            raise KeyboardInterrupt
        self._passes += 1
        if time.monotonic() > self._due:
            self._show(stage, log_likelihood)

    def _show(self, stage: str, log_likelihood: float | None) -> None:
        with self._lock:
            self._due = time.monotonic() + 0.1
            if self._bar is None:
                from tqdm import tqdm

                watched = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
                unit, hidden = "it" if self._total else " passes", self._closed or not watched
                self._bar = tqdm(
                    None,
                    stage,
                    self._total,
                    initial=self._passes,
                    unit=unit,
                    leave=False,
                    disable=hidden,
                )
            self._bar.set_description_str(stage, refresh=False)
            if log_likelihood is not None:
                self._bar.set_postfix_str(f"log-likelihood {log_likelihood:,.2f}", refresh=False)
            self._bar.update(self._passes - self._bar.n)
