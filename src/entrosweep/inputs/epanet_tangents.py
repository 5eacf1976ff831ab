"""The slope of each link's head loss against its flow, in m and m3/s, by the laws that EPANET uses."""

import numpy as np

from entrosweep.core.model import Array
from entrosweep.inputs.epanet_project import EN, Project

FOOT = 0.3048
GRAVITY = 32.2 * FOOT
VISCOSITY = 1.1e-5 * FOOT**2
SLOWEST = 1e-4
"""In m/s. A pipe with less flow takes the tangent at this speed, so that a stagnant loop stays determined."""
LEAST_SLOPE = 1e-5
"""In s/m2: EPANET's own resistance of an open valve."""


def _swamee_jain(reynolds: Array, roughness: Array) -> tuple[Array, Array]:
    """The friction factor of turbulent flow, and its derivative by ln(Re)."""
    viscous = 5.74 * reynolds**-0.9
    logarithm = np.log(roughness / 3.7 + viscous)
    factor = (np.log(10) / 2 / logarithm) ** 2
    return factor, 1.8 * factor * viscous / (roughness / 3.7 + viscous) / logarithm


def _friction(reynolds: Array, roughness: Array) -> Array:
    """2 f + df/dln(Re). Between Re = 2000 and 4000, f is the cubic that joins the two regimes smoothly."""
    factor, slope = _swamee_jain(np.maximum(reynolds, 4000), roughness)
    t = np.clip(reynolds / 2000 - 1, 0, 1)
    rise, first, last = factor - 0.032, -0.032, slope / 2
    square, cube = 3 * rise - 2 * first - last, first + last - 2 * rise
    joined = 2 * (0.032 + t * (first + t * (square + t * cube))) + (1 + t) * (
        first + t * (2 * square + 3 * t * cube)
    )
    return np.select([reynolds <= 2000, reynolds < 4000], [64 / reynolds, joined], 2 * factor + slope)


def _segment_slope(flows: Array, heads: Array, flow: float) -> float:
    end = int(np.clip(np.searchsorted(flows, flow), 1, len(flows) - 1))
    return float((heads[end] - heads[end - 1]) / (flows[end] - flows[end - 1]))


class Tangents:
    """`flow_unit` and `length_unit` are the file's, in m3/s and m."""

    def __init__(self, project: Project, kind: Array, flow_unit: float, length_unit: float) -> None:
        self.pipes = links = np.flatnonzero(kind <= EN.EN_PIPE)
        self.breakers = np.flatnonzero(kind == EN.EN_PBV)
        length, diameter, roughness, minor = (
            np.array(project.getlinkvalues(what))
            for what in (EN.EN_LENGTH, EN.EN_DIAMETER, EN.EN_ROUGHNESS, EN.EN_MINORLOSS)
        )
        length, diameter = length * length_unit, diameter * (1e-3 if length_unit == 1 else FOOT / 12)
        area = np.pi * diameter**2 / 4
        self.minor, self.breaker_minor = (
            minor[i] / (2 * GRAVITY * area[i] ** 2) for i in (links, self.breakers)
        )
        length, diameter, roughness, area = length[links], diameter[links], roughness[links], area[links]
        self.least_flow = SLOWEST * area
        self.law = project.getoption(EN.EN_HEADLOSSFORM)
        if self.law == EN.EN_HW:
            self.friction = 4.727 * FOOT ** (4.871 - 3 * 1.852) * length / roughness**1.852 / diameter**4.871
        elif self.law == EN.EN_CM:
            self.friction = (roughness / 1.49 / area) ** 2 * FOOT**-0.667 * (diameter / 4) ** -1.333 * length
        else:
            self.friction = length / (2 * GRAVITY * diameter * area**2)
            self.roughness = roughness * 1e-3 * length_unit / diameter
            self.reynolds = diameter / (area * VISCOSITY * project.getoption(EN.EN_SP_VISCOS))
        self.pumps: dict[int, int] = {}
        """Each pump's type."""
        self.curves: dict[int, tuple[Array, Array]] = {}
        for link in np.flatnonzero((kind == EN.EN_PUMP) | (kind == EN.EN_GPV)).tolist():
            is_pump = kind[link] == EN.EN_PUMP
            if curve := int(
                project.getlinkvalue(link + 1, EN.EN_PUMP_HCURVE if is_pump else EN.EN_GPV_CURVE)
            ):
                points = [project.getcurvevalue(curve, i + 1) for i in range(project.getcurvelen(curve))]
                flows, heads = np.transpose(points)
                self.curves[link] = flows * flow_unit, heads * length_unit
            if is_pump:
                self.pumps[link] = project.getpumptype(link + 1)

    def _pipe_slopes(self, flow: Array) -> Array:
        flow = np.maximum(abs(flow), self.least_flow)
        if self.law == EN.EN_HW:
            per_friction = 1.852 * flow**0.852
        elif self.law == EN.EN_CM:
            per_friction = 2 * flow
        else:
            per_friction = flow * _friction(flow * self.reynolds, self.roughness)
        slopes: Array = self.friction * per_friction + 2 * self.minor * flow
        return slopes

    def _pump_slope(self, link: int, flow: float, gain: float, speed: float) -> float:
        if self.pumps[link] == EN.EN_CONST_HP:
            return gain / flow
        flows, heads = self.curves[link]
        if self.pumps[link] == EN.EN_CUSTOM:
            return -speed * _segment_slope(flows, heads, flow / speed)
        if len(flows) == 1:  # EPANET's parabola through the design point
            flows, heads = flows * [0, 1, 2], heads * [4 / 3, 1, 0]
        drop = heads[0] - heads[1]
        power = np.log((heads[0] - heads[2]) / drop) / np.log(flows[2] / flows[1])
        return float(speed * power * drop / flows[1] * (flow / speed / flows[1]) ** (power - 1))

    def slopes(self, flow: Array, loss: Array, setting: Array, factor: Array, is_open: Array) -> Array:
        """At the toolkit's solution, with `factor` on each pipe's loss. Closed links get any number."""
        size = np.maximum(abs(flow), 1e-9)
        slope: Array = np.where(abs(flow) > 1e-9, 2 * abs(loss) / size, 0.0)  # a valve's loss is quadratic
        slope[self.pipes] = self._pipe_slopes(flow[self.pipes]) * factor[self.pipes]
        breaking = abs(loss[self.breakers]) > 1.01 * self.breaker_minor * flow[self.breakers] ** 2
        slope[self.breakers[breaking]] = 0.0
        for link in self.pumps.keys() | self.curves.keys():
            if not is_open[link]:
                continue
            if link in self.pumps:
                slope[link] = self._pump_slope(link, size[link], -loss[link], setting[link])
            else:
                slope[link] = _segment_slope(*self.curves[link], size[link])
        return np.maximum(slope, LEAST_SLOPE)
