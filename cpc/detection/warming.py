"""numba takes over half a second to start. It can do that on one core while the input is read on the others."""

import threading


def warm_up_scan() -> None:
    threading.Thread(target=_load_a_kernel).start()


def _load_a_kernel() -> None:
    from cpc.detection.scan.evidence import log_factor

    log_factor(0.0, 0.0, 0.0, 0.0, 0.0)
