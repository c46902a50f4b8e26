"""Tests of the robot code in deploy/examples."""
