"""The model of own_function.toml."""

import numpy as np
import xarray as xr


def response(steps, damping, frequency, noise, rng):
    """An oscillator let go from 1. `rng` draws the same numbers for one replicate in every cell."""
    time = np.linspace(0, 20, steps)
    ringing = np.sqrt(frequency**2 - damping**2)
    exact = np.exp(-damping * time) * (
        np.cos(ringing * time) + damping * time * np.sinc(ringing * time / np.pi)
    )
    position = exact + noise * rng.standard_normal(steps)
    return {
        "position": xr.DataArray(position, coords={"time": time}, attrs={"units": "m"}),
        "overshoot": max(0.0, -position.min()),
    }
