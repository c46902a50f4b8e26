"""NT3 and NT4 clients behind one interface, and the subscriptions to robot state."""
