"""The estimators, and the input handling that they share."""
