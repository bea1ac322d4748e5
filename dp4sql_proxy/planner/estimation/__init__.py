"""The statistics behind each aggregate, and the IR that tallies them. `estimator` puts them together."""
