"""Gaussian inference on linear flow networks, on plain arrays. `inference.Solver` is the way in."""
