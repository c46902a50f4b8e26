"""Operating system services: clock, files, sockets, sensors, alerts and JIT compilation."""
