"""The models: they turn parameter values into solver calls."""
