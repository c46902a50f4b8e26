"""AprilTag detection: adaptive threshold, contours, quads, bit decoding and corner alignment."""
