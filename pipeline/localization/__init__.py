"""The robot's pose from tags, field layouts, and the history of the robot's state."""
