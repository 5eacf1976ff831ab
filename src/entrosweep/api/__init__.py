"""The functions that `import entrosweep` offers. Each command is one of them plus formatting."""
