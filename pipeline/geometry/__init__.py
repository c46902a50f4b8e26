"""The camera model: lens intrinsics, and projection from pixels to the robot frame."""
