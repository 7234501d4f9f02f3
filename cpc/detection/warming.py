"""numba takes over half a second to start. It can do that on one core while the input is read on the others."""

import threading

lazy import numpy as np

lazy from cpc.detection.scan.model.likelihood import window_sums


def warm_up_scan() -> None:
    threading.Thread(target=_load_a_kernel).start()


def _load_a_kernel() -> None:
    tick = np.zeros(1, np.int32)
    window_sums(tick, tick, np.zeros((2, 2)), np.zeros((2, 2), int))
