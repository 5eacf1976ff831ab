"""A network as a folder of CSV tables, and the table of observations."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from entrosweep.core.errors import suggestion
from entrosweep.core.model import Array
from entrosweep.inputs.network import Network, check_size
from entrosweep.inputs.table import Column, Table, read_table


def _optional(*names: str) -> list[Column]:
    return [Column(name, required=False, blank=True) for name in names]


NODES = [Column("id", text=True), *_optional("inflow", "inflow_sd", "potential")]
EDGES = [
    *(Column(name, text=True) for name in ("id", "from", "to")),
    Column("resistance", blank=True),
    *_optional("offset", "flow", "flow_sd", "rating"),
]
OBSERVATIONS = [
    Column("kind", text=True),
    Column("at", text=True),
    Column("to", text=True, required=False, blank=True),
    Column("value"),
    Column("sd"),
    *_optional("count"),
]
KINDS = ("flow", "inflow", "potential", "difference", "pressure")


@dataclass(frozen=True)
class Observations:
    """One entry for each row of the file. A pressure has become a potential."""

    kind: Array
    at: Array
    """An edge's position for a flow, and otherwise a node's."""
    to: Array
    """The second node of a difference."""
    value: Array
    variance: Array
    label: Array


def _refuse(table: Table, wrong: Array, problem: Callable[[int], str]) -> None:
    if wrong.any():
        row = int(np.argmax(wrong))
        raise table.error(row, problem(row))


def _positions(table: Table) -> dict[str, int]:
    positions: dict[str, int] = {}
    for row, label in enumerate(table["id"].tolist()):
        if (first := positions.setdefault(label, row)) != row:
            raise table.error(
                row, f"the ID {label!r} is repeated from line {table.lines[first]}. Rename one."
            )
    return positions


def _ends(edges: Table, column: str, nodes: Table, positions: dict[str, int]) -> Array:
    labels = edges[column].tolist()
    found = np.array([positions.get(label, -1) for label in labels])
    _refuse(
        edges,
        found < 0,
        lambda row: (
            f"{column} = {labels[row]!r} is no ID in {nodes.name}. {suggestion(labels[row], positions)}"
        ),
    )
    return found


def _check_sd(table: Table, column: str) -> None:
    sd = table.get(column)
    _refuse(table, sd < 0, lambda row: f"{column} = {sd[row]:g} is negative. Give 0 for exact, or more.")


def _prior(table: Table, column: str) -> tuple[Array, Array]:
    mean, sd = table.get(column), table.get(f"{column}_sd")
    _check_sd(table, f"{column}_sd")
    _refuse(
        table,
        np.isnan(mean) & ~np.isnan(sd),
        lambda _: f"{column}_sd is given but {column} is blank. Give both, or neither for no prior.",
    )
    return mean, sd


def read_folder(name: str, read: Callable[[str], bytes]) -> Network:
    """Read nodes.csv and edges.csv in the folder `name`."""
    nodes, edges = (
        read_table(read(path), path.removeprefix("./"), columns)
        for path, columns in ((f"{name}/nodes.csv", NODES), (f"{name}/edges.csv", EDGES))
    )
    title = "the network" if name == "." else name
    check_size(title, len(nodes), len(edges))
    positions = _positions(nodes)
    _positions(edges)
    tail, head = (_ends(edges, column, nodes, positions) for column in ("from", "to"))
    _refuse(
        edges, tail == head, lambda row: f"the edge joins {str(edges['to'][row])!r} to itself. Remove it."
    )
    inflow, inflow_sd = _prior(nodes, "inflow")
    flow, flow_sd = _prior(edges, "flow")
    held = ~np.isnan(nodes.get("potential") + inflow)
    _refuse(
        edges,
        np.isnan(edges["resistance"]) & np.isnan(flow) & ~held[tail] & ~held[head],
        lambda _: (
            "resistance is blank. Give a number; or, for a valve with no loop law, give its flow, or give "
            "the node that it regulates a potential and an inflow."
        ),
    )
    return Network(
        name=title,
        node_ids=nodes["id"],
        edge_ids=edges["id"],
        tail=tail,
        head=head,
        resistance=edges["resistance"],
        offset=np.nan_to_num(edges.get("offset")),
        flow=flow,
        flow_sd=flow_sd,
        rating=edges.get("rating"),
        inflow=inflow,
        inflow_sd=inflow_sd,
        potential=nodes.get("potential"),
        dormant=np.zeros(len(nodes), bool),
    )


def read_observations(content: bytes, name: str, network: Network) -> Observations:
    table = read_table(content, name, OBSERVATIONS)
    kind, at, to = np.char.lower(table["kind"]), table["at"].tolist(), table.get("to", "")
    kinds = KINDS[:-1] if network.elevation is None else KINDS
    _refuse(
        table,
        ~np.isin(kind, kinds),
        lambda row: f"kind = {str(kind[row])!r} cannot be observed here. Choose from {', '.join(kinds)}.",
    )
    _check_sd(table, "sd")
    count = np.nan_to_num(table.get("count"), nan=1.0)
    _refuse(
        table, count <= 0, lambda row: f"count = {count[row]:g} is not above 0. It is a number of readings."
    )
    is_difference = kind == "difference"
    _refuse(
        table,
        is_difference & ((to == "") | (to == table["at"])),
        lambda _: "a difference is the potential at `at` less that at `to`. Name a second node in `to`.",
    )
    _refuse(table, ~is_difference & (to != ""), lambda _: "only a difference has a `to`. Leave it blank.")
    places = np.zeros((2, len(table)), np.int64)
    for row, line in enumerate(table.lines):
        where = f"{name}, line {line}"
        places[0, row] = network.find("edge" if kind[row] == "flow" else "node", at[row], where)
        places[1, row] = network.find("node", str(to[row]), where) if is_difference[row] else 0
    value = table["value"].copy()
    if network.elevation is not None:
        value[kind == "pressure"] += network.elevation[places[0, kind == "pressure"]]
    labels = [f"{k} {a} - {b}" if b else f"{k} {a}" for k, a, b in zip(kind, at, to, strict=True)]
    kind = np.where(kind == "pressure", "potential", kind)
    return Observations(kind, places[0], places[1], value, table["sd"] ** 2 / count, np.array(labels, str))
