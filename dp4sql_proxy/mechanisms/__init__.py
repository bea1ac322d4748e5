"""Noise, and the private choices made with it: caps, groups, quantiles and margins."""
