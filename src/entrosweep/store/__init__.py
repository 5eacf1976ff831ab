"""The Zarr store: its layout, and writing it so that no kill or stale worker can damage it."""
