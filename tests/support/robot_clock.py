"""Steps of WPILib's clock in this process, as a controller's reboot causes. Linux only."""

import ctypes

import numba
import psutil


class RobotClock:
    """Controls the clock of every ntcore instance in this process, until the block exits."""

    def __init__(self):
        paths = (mapping.path for mapping in psutil.Process().memory_maps())
        self._library = ctypes.CDLL(next(path for path in paths if path.endswith("libwpiutil.so")))
        self._library.WPI_SetNowImpl.argtypes = [ctypes.c_void_p]
        prototype = ctypes.CFUNCTYPE(ctypes.c_int64)
        self._read_default_clock = prototype(("WPI_NowDefault", self._library))
        self._offset_us, self._callbacks = 0, []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._library.WPI_SetNowImpl(None)

    def set_time(self, time_us):
        """Step the clock to `time_us`. No server may be running."""
        read_default_clock = self._read_default_clock
        self._offset_us = offset_us = time_us - read_default_clock()
        # ntcore reads the clock while it holds locks, so the callback must not need the GIL.
        self._callbacks.append(numba.cfunc("int64()")(lambda: read_default_clock() + offset_us))
        self._library.WPI_SetNowImpl(self._callbacks[-1].address)

    def convert_to_continuous_s(self, time_us):
        """Convert a timestamp since the last step to a time that no step affects."""
        return (time_us - self._offset_us) / 1e6

    def get_continuous_time_s(self):
        """Safe to call from another thread during a step."""
        return self._read_default_clock() / 1e6
