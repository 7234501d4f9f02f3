"""Named random streams: a stream depends on its seed and name alone, never on run order or threads."""

import hashlib

import numpy as np


def derive(seed: int, *name: object) -> int:
    digest = hashlib.sha256("/".join(map(str, (seed, *name))).encode()).digest()
    return int.from_bytes(digest[:8]) >> 1


def stream(seed: int, *name: object) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64(derive(seed, *name)))
