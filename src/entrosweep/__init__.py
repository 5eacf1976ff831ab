"""Parameter sweeps of Bayesian and maximum-entropy solvers."""
