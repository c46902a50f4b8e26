"""A robot program whose clock starts at zero, as a controller's does. Run it with a port.

It prints each `frame` as JSON, with its timestamp and its arrival time on the robot's clock.
"""

import ctypes
import json
import sys
import time

import ntcore
import psutil

from tests.support.robot import SEND_ALL_OPTIONS


def main(port):
    library_path = next(
        mapping.path
        for mapping in psutil.Process().memory_maps()
        if mapping.path.endswith("libwpiutil.so")
    )
    library = ctypes.CDLL(library_path)
    zero_ns = time.monotonic_ns()
    clock = ctypes.CFUNCTYPE(ctypes.c_uint64)(lambda: (time.monotonic_ns() - zero_ns) // 1000 + 1)
    # A server's thread may hold a lock while the clock waits for the GIL.
    sys.setswitchinterval(0.0001)
    library.WPI_SetNowImpl(clock)
    instance = ntcore.NetworkTableInstance.create()
    subscriber = instance.getDoubleArrayTopic("/waldo/front/frame").subscribe([], SEND_ALL_OPTIONS)
    instance.startServer("", "127.0.0.1", 0, port)
    while True:
        for value in subscriber.readQueue():
            row = {"timestamp_us": value.time, "now_us": ntcore._now(), "zero_us": zero_ns // 1000}
            print(json.dumps(row | {"frame": value.value}), flush=True)
        time.sleep(0.002)


if __name__ == "__main__":
    main(int(sys.argv[1]))
