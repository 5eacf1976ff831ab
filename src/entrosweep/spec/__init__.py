"""From a sweep file to a checked `Sweep`."""
