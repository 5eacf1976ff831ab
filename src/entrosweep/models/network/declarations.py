"""The network model's parameters and outputs."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from entrosweep.core.model import Parameter, Variable

MAX_HOURS = 8760


def _as_text(value: Any) -> Any:
    """IDs are text, but people write a MATPOWER branch as 12."""
    return str(value) if type(value) is int else value


Id = Annotated[str, BeforeValidator(_as_text)]
Number = Annotated[float, Field(ge=-1e50, le=1e50)]
Size = Annotated[float, Field(ge=0, le=1e50)]
Share = Annotated[float, Field(ge=0, le=1)]
Label = Annotated[int, Field(ge=0, lt=2**63)]
NUMBER, SIZE, SHARE, LABEL = "a number", "a number >= 0", "a number from 0 to 1", "a whole number >= 0"

PARAMETERS = (
    Parameter(
        "network",
        str,
        "a folder, a .m, .mat or .inp file, or 'lattice:RxC'",
        "A folder with nodes.csv and edges.csv, a MATPOWER case, an EPANET file, or a generated lattice",
        structural=True,
    ),
    Parameter(
        "observations",
        str,
        "a CSV file",
        "The sensors' readings. Without it, a true state is drawn and `sensors` read it",
        structural=True,
    ),
    Parameter("prior_sd", Size, SIZE, "A prior's width over its mean's size, where the files give none", 0.1),
    Parameter("sd_scale", Size, SIZE, "Multiplies the sd of every observation in the file", 1.0),
    Parameter(
        "sensors",
        Share | list[Id],
        "a share from 0 to 1, or a list of edge IDs",
        "The edges that have a synthetic flow meter: a share of them, or their IDs",
        0.0,
    ),
    Parameter("noise", Size, SIZE, "Standard deviation of the synthetic meters, in flow units", 0.0),
    Parameter(
        "outage",
        Id,
        "an edge ID or 'none'",
        "An edge taken out, with any meter on it. As an axis, 'all' is 'none' and every edge",
        "none",
        wildcard="all",
    ),
    Parameter(
        "resistance_scale",
        Annotated[float, Field(ge=1e-50, le=1e50)],
        "a number > 0",
        "Multiplies every resistance",
        1.0,
    ),
    Parameter("inflow_scale", Number, NUMBER, "Multiplies every prior inflow", 1.0),
    Parameter("resistance:ID", Number, NUMBER, "Multiplies the resistance of the edge ID", 1.0),
    Parameter("inflow:ID", Number, NUMBER, "Multiplies the prior inflow of the node ID", 1.0),
    Parameter(
        "resistance_jitter",
        Annotated[float, Field(ge=0, le=10)],
        "a number from 0 to 10",
        "Standard deviation of ln(resistance), drawn for each edge",
        0.0,
    ),
    Parameter("sensor_dropout", Share, SHARE, "The chance that each sensor is lost", 0.0),
    Parameter(
        "estimator",
        Literal["informed", "nominal"],
        "'informed' or 'nominal'",
        "Whether the estimator knows of the outage, the multipliers and the jitter",
        "informed",
    ),
    Parameter(
        "hour",
        Annotated[float, Field(ge=0, le=MAX_HOURS)],
        f"a number from 0 to {MAX_HOURS}",
        "For an EPANET file: the time since the start of its simulation",
        0.0,
        units="h",
    ),
    Parameter("scenario", Label, LABEL, "Which draw of jitter, dropout and meter placement", 0),
    Parameter("replicate", Label, LABEL, "Which draw of the true state and the noise", 0, together=1),
)


def outputs(sensor_dim: str, flow_units: str | None, potential_units: str | None) -> dict[str, Variable]:
    def squared(units: str | None) -> str | None:
        return units and (f"({units})^2" if "/" in units else f"{units}^2")

    variables = {}
    for name, dim, units in (
        ("flow", "edge", flow_units),
        ("inflow", "node", flow_units),
        ("potential", "node", potential_units),
    ):
        variables[name] = Variable(f"mean {name}", (dim,), units)
        variables[f"{name}_variance"] = Variable(f"Bayes variance of the {name}", (dim,), squared(units))
        if name != "potential":
            variables[f"{name}_variance_maxent"] = Variable(
                f"MaxEnt variance of the {name}", (dim,), squared(units)
            )
    return variables | {
        "multiplier": Variable("Lagrange multiplier, (fitted - observed) / variance", (sensor_dim,)),
        "normalised_residual": Variable("fitted - observed, over its standard deviation", (sensor_dim,)),
        "chi2": Variable("chi-squared of the innovations"),
        "chi2_dof": Variable("degrees of freedom of chi2", dtype="int32"),
        "lost_inflow": Variable("sum of the prior inflows that are cut off", units=flow_units),
        "error_truth": Variable("root mean square error of the flows", units=flow_units),
        "coverage": Variable("share of the true flows inside their 95% intervals"),
    }
