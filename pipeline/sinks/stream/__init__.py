"""The MJPEG driver streams, and the topics through which dashboards discover them."""
