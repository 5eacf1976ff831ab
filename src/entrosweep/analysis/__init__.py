"""From a tree of results to answers, as plain xarray objects."""
