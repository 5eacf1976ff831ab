"""Which figures a store gets. Each drawer gives None where it does not suit the axes and outputs."""

import warnings
from collections.abc import Callable

from entrosweep.analysis.statuses import SOLVED, among
from entrosweep.analysis.study import Study
from entrosweep.core.errors import InputError
from entrosweep.reporting import convergence_figures, estimate_figures, network_figures
from entrosweep.reporting.response_figures import profiles, responses
from entrosweep.reporting.sensitivity_figures import shares, shares_along
from entrosweep.reporting.status_map import status_map
from entrosweep.reporting.style import Panel

Drawer = Callable[[Study], Panel | None]

_BY_MODEL: dict[str, tuple[Drawer, ...]] = {
    "moments": (
        estimate_figures.estimate,
        estimate_figures.windows,
        estimate_figures.beta_posterior,
        convergence_figures.orders,
        convergence_figures.error_map,
    ),
    "network": (
        network_figures.flows,
        network_figures.outages,
        convergence_figures.orders,
        network_figures.calibration,
    ),
}


def panels(study: Study) -> list[Panel]:
    drawers: list[Drawer] = [status_map]
    if among(study.status, SOLVED).any():
        drawers += [*_BY_MODEL.get(study.model, ()), shares, shares_along, responses, profiles]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # NumPy's, on statistics of no values
        return [panel for drawer in drawers if (panel := _attempt(drawer, study))]


def _attempt(drawer: Drawer, study: Study) -> Panel | None:
    """A figure that the store cannot yet give is replaced by the reason."""
    try:
        return drawer(study)
    except InputError as error:
        return Panel(drawer.__name__, "Not drawn", str(error))
