"""The copy of a study in MLflow. No other part of the package imports MLflow."""
