"""Runs the garbage collector's full pass only after growth that records do not explain.

A full pass stops every thread while it visits every object, which takes a second or more for a
large cluster. Python would make several during each fill and each listing, and find next to
nothing: reference counts free the tree's objects. Young cycles are collected as usual.
"""

import gc
import math
import sys

_YOUNG = 2000, 10
_NEVER = 2**31 - 1
_SAMPLE_INTERVAL = 5.0
_WINDOW = 120.0  # A fill or a listing is over by then.
_GROWTH = 1.1


class FullPasses:
    """The schedule of full passes. Call `tick` every so often."""

    def __init__(self, now: float) -> None:
        self._floor = sys.getallocatedblocks()
        self._live = math.inf  # Not known before a whole window with the records in place.
        self._most_records = 0
        self._lowest = math.inf  # In this window.
        self._sample_at, self._window_end = now, now + _WINDOW

    @staticmethod
    def take_over() -> None:
        """Ends Python's own full passes, and exempts all that exists from ours."""
        gc.freeze()
        gc.set_threshold(*_YOUNG, _NEVER)

    def tick(self, now: float, records: int) -> None:
        if now < self._sample_at:
            return
        self._sample_at = now + _SAMPLE_INTERVAL
        self._lowest = min(self._lowest, sys.getallocatedblocks())
        if now < self._window_end:
            return
        if records > _GROWTH * self._most_records:
            # Only a new high excuses growth, or a cluster that breathes could hide a leak.
            self._most_records, self._live = records, math.inf
        elif self._lowest - self._floor > _GROWTH * (self._live - self._floor):
            gc.collect()
            self._live = sys.getallocatedblocks()
        else:
            self._live = min(self._live, self._lowest)
        self._lowest, self._window_end = math.inf, now + _WINDOW
