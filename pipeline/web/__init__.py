"""The web server: live, playground and recordings pages on the robot; review and label locally."""
