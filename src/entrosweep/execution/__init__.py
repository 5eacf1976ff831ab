"""Running a sweep: tasks, the driver that hands them out, and the clusters that they run on."""
