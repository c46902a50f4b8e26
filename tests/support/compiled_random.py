"""Compiled functions have their own random generator, which only compiled code can seed."""

import numpy as np
from numba import njit


@njit
def seed_compiled_generator(seed):
    np.random.seed(seed)
