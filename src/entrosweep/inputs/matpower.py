"""The DC model of a MATPOWER case, in MW and radians."""

import numpy as np

from entrosweep.core.errors import InputError
from entrosweep.core.model import Array
from entrosweep.inputs.matlab import FIELDS, Matrix, read_m, read_mat
from entrosweep.inputs.network import Network, blanks, check_size, numbered

BUS = {"BUS_I": 0, "BUS_TYPE": 1, "PD": 2, "GS": 4, "VA": 8}
GEN = {"GEN_BUS": 0, "PG": 1, "GEN_STATUS": 7}
BRANCH = {"F_BUS": 0, "T_BUS": 1, "BR_X": 3, "RATE_A": 5, "TAP": 8, "SHIFT": 9, "BR_STATUS": 10}
SLACK, ISOLATED = 3, 4


def _columns(matrix: Matrix, places: dict[str, int]) -> dict[str, Array]:
    if not matrix.values.size:
        return {column: np.empty(0) for column in places}
    for column, place in places.items():
        if place >= matrix.values.shape[1]:
            raise matrix.error(0, f"column {place + 1}, {column}, is missing.")
        if column != "RATE_A" and not (finite := np.isfinite(matrix.values[:, place])).all():
            raise matrix.error(int(np.argmin(finite)), f"{column} is not a finite number.")
    return {column: matrix.values[:, place] for column, place in places.items()}


def _buses(matrix: Matrix, column: str, wanted: Array, numbers: Array) -> Array:
    """The positions of the buses that a column names."""
    order = np.argsort(numbers)
    found: Array = order[np.searchsorted(numbers[order], wanted).clip(max=len(order) - 1)]
    if (unknown := numbers[found] != wanted).any():
        row = int(np.argmax(unknown))
        raise matrix.error(row, f"{column} = {wanted[row]:.15g} is not a bus of this case.")
    return found


def read_case(content: bytes, name: str) -> Network:
    fields = (read_mat if name.lower().endswith(".mat") else read_m)(content, name)
    for field in FIELDS:
        if field not in fields or (field != "gen" and not fields[field].values.size):
            raise InputError(f"{name} has no mpc.{field}. Is it a MATPOWER case?")
    base = fields["baseMVA"].values
    if base.size != 1 or not 0 < base.item() < np.inf:
        raise fields["baseMVA"].error(0, "baseMVA must be one number above 0.")
    bus, gen, branch = (_columns(fields[f], c) for f, c in (("bus", BUS), ("gen", GEN), ("branch", BRANCH)))
    numbers = bus["BUS_I"]
    nodes, edges = len(numbers), len(branch["F_BUS"])
    check_size(name, nodes, edges)
    usable = np.zeros(nodes, bool)
    usable[np.unique(numbers, return_index=True)[1]] = True
    if not (usable := usable & (numbers % 1 == 0) & (abs(numbers) < 1e15)).all():
        row = int(np.argmin(usable))
        raise fields["bus"].error(row, f"the bus number {numbers[row]:.15g} is repeated or is not whole.")
    tail, head = (_buses(fields["branch"], end, branch[end], numbers) for end in ("F_BUS", "T_BUS"))
    if (tail == head).any():
        raise fields["branch"].error(int(np.argmax(tail == head)), "the branch joins a bus to itself.")
    slack, isolated = bus["BUS_TYPE"] == SLACK, bus["BUS_TYPE"] == ISOLATED
    if not slack.any():
        raise InputError(f"{name} has no slack bus. Give one bus the type 3.")
    generators = _buses(fields["gen"], "GEN_BUS", gen["GEN_BUS"], numbers)
    generation = np.bincount(generators, gen["PG"] * (gen["GEN_STATUS"] > 0), nodes)
    in_service = (branch["BR_STATUS"] != 0) & ~isolated[tail] & ~isolated[head]
    resistance = branch["BR_X"] * np.where(branch["TAP"] == 0, 1.0, branch["TAP"]) / base.item()
    return Network(
        name=name,
        node_ids=np.array([str(number) for number in numbers.astype(np.int64).tolist()]),
        edge_ids=numbered(edges),
        tail=tail,
        head=head,
        resistance=np.where(in_service, resistance, np.inf),
        offset=np.radians(branch["SHIFT"]),
        flow=blanks(edges),
        flow_sd=blanks(edges),
        rating=branch["RATE_A"].copy(),
        inflow=np.where(slack | isolated, np.nan, generation - bus["PD"] - bus["GS"]),
        inflow_sd=blanks(nodes),
        potential=np.where(slack, np.radians(bus["VA"]), np.nan),
        dormant=isolated,
        flow_units="MW",
        potential_units="rad",
    )
