"""From a sweep to groups, grids and blocks. Pure: nothing here reads or writes."""
