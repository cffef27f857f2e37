"""The scikit-learn estimators. Each holds its arguments and a `Model`."""
