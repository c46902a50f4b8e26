"""The decoded images of one frame, shared by the threads that process it."""

import threading
from collections.abc import Callable, Hashable

import numpy as np
from numpy.typing import NDArray


class SharedDecode:
    """Computes each image once. A thread waits only for the image that it requested."""

    def __init__(self) -> None:
        self._locks: dict[Hashable, threading.Lock] = {}
        self._images: dict[Hashable, NDArray[np.uint8]] = {}

    def get_image(
        self, key: Hashable, decode_image: Callable[[], NDArray[np.uint8]]
    ) -> NDArray[np.uint8]:
        """Return the read-only image for `key`, calling `decode_image` if there is none yet."""
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._images:
                image = decode_image()
                image.flags.writeable = False
                self._images[key] = image
            return self._images[key]
