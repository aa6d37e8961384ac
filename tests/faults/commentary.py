"""Prints a run's progress and its figures so far, and ends it when time is up or a signal comes."""

import signal
import statistics
import time
from collections import Counter

from tests.faults.trial import Bystander

FIGURES_EVERY = 100


class Commentary(Bystander):
    def __init__(self, faults, minutes):
        self._faults, self._began = faults, time.monotonic()
        self._deadline = self._began + minutes * 60
        self._so_far, self._shown = None, 0

    def tell(self, text):
        print(time.strftime("%T"), text, flush=True)

    def after_round(self, so_far):
        self._so_far = so_far
        if self._shown + FIGURES_EVERY <= len(so_far.faults) < self._faults:
            self._shown = len(so_far.faults)
            self.show_figures()

    def has_had_enough(self):
        return self.was_interrupted or time.monotonic() > self._deadline

    def interrupt(self, *_):
        """The round is finished and the run is judged. A second signal ends it at once."""
        self.was_interrupted = True
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.default_int_handler)

    def show_figures(self):
        if not self._so_far:
            return
        breaches, history, seconds, faults = self._so_far[:4]
        minutes = (time.monotonic() - self._began) / 60
        print(
            f"\n{len(faults)} of {self._faults} faults in {minutes:.1f} minutes, {len(breaches)} breaches so far"
        )
        print("faults:", _counted(faults))
        print("writes:", _counted(each.outcome for each in list(history.writes)))
        print(f"{len(history.reads)} reads, {sum(map(len, history.watches.values()))} watch events")
        for what, times in sorted(seconds.items()):
            print(
                f"{what}: median {statistics.median(times):.2f} s, worst {max(times):.2f} s, of {len(times)}"
            )
        print(flush=True)


def _counted(things):
    return ", ".join(f"{count} {what}" for what, count in sorted(Counter(things).items()))
