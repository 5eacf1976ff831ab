"""The noisy moment problem of Kopec and Bretthorst, on plain arrays. Equation numbers are theirs."""
