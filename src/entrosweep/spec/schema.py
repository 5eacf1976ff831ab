"""The shape of a sweep file. The values of parameters are checked against the model afterwards."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

MAX_LABELS = 1_000_000
MAX_COUNT = 10_000_000

Number = Annotated[float, Field(allow_inf_nan=False, strict=True)]
Pair = Annotated[list[Number], Field(min_length=2, max_length=2)]
Size = Annotated[int, Field(ge=1, le=MAX_LABELS)]
Line = Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$")]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class Range(Table):
    """Evenly spaced labels, ends included."""

    log: Pair | None = None
    linear: Pair | None = None
    n: Size | None = None
    per_decade: Annotated[int, Field(ge=1, le=1000)] | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.model_fields_set not in ({"log", "n"}, {"log", "per_decade"}, {"linear", "n"}):
            raise ValueError(
                "Write { log = [a, b], n = 9 }, { log = [a, b], per_decade = 2 } "
                "or { linear = [a, b], n = 9 }"
            )
        if self.log and min(self.log) <= 0:
            raise ValueError("The ends of a log range must be above 0")
        return self


class Distribution(Table):
    """The lower and upper end, or for `normal` the mean and standard deviation."""

    uniform: Pair | None = None
    loguniform: Pair | None = None
    normal: Pair | None = None

    @model_validator(mode="after")
    def _proper(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("Give one of uniform, loguniform and normal")
        kind, a, b = self.parts()
        if not {"uniform": a < b, "loguniform": 0 < a < b, "normal": b > 0}[kind]:
            needs = {"uniform": "a < b", "loguniform": "0 < a < b", "normal": "a standard deviation b > 0"}
            raise ValueError(f"{kind} = [a, b] needs {needs[kind]}")
        return self

    def parts(self) -> tuple[str, float, float]:
        [(kind, (a, b))] = self.model_dump(exclude_none=True).items()
        return kind, a, b


class SampleTable(Table):
    """A joint design, crossed with the axes."""

    method: Literal["sobol", "lhs", "random"]
    n: Annotated[int, Field(ge=1, le=MAX_COUNT)]
    factors: Annotated[dict[str, Distribution], Field(min_length=1, max_length=1000)]

    @model_validator(mode="after")
    def _balanced(self) -> Self:
        if self.method == "sobol" and self.n & (self.n - 1):
            raise ValueError(
                f"A sobol sample needs n to be a power of two, such as {1 << self.n.bit_length()}"
            )
        return self


class ClusterTable(Table):
    """The batch queue that `run` and `submit` use. Cores and memory are those of one job."""

    kind: Literal["slurm", "pbs", "sge", "lsf"] = "slurm"
    jobs: Annotated[int, Field(ge=1, le=100_000)] = 1
    cores: Annotated[int, Field(ge=1, le=4096)] = 1
    memory: Annotated[str, Field(pattern=r"^\d+(\.\d+)? ?[MGTmgt]i?[Bb]?$", examples=["4GB"])] = "4GB"
    walltime: Annotated[str, Field(pattern=r"^(\d+-)?\d+:[0-5]\d:[0-5]\d$", examples=["01:00:00"])] = (
        "01:00:00"
    )
    queue: Line | None = None
    account: Line | None = None
    setup: list[str] = []
    interface: Annotated[str, Field(pattern=r"^[\w.:-]+$", examples=["ib0"])] | None = None

    @field_validator("setup", mode="before")
    @classmethod
    def _lines(cls, value: Any) -> Any:
        return value.splitlines() if isinstance(value, str) else value


Labels = list[float] | list[str] | list[bool]
AxisForm = Labels | Range | Annotated[int, Field(ge=1, le=MAX_COUNT)] | Literal["all"]


class SweepFile(Table):
    """An entrosweep sweep file."""

    model: str = Field(description='"moments", "network" or "module:function"')
    seed: int = Field(0, ge=0, strict=True, description="Keys every random draw")
    store: str | None = Field(
        None, min_length=1, description="A folder, relative to this file, or an s3:// address"
    )
    outputs: Annotated[list[str], Field(min_length=1)] | None = Field(None, description="Default: all")
    exclude: list[str] = Field([], description="Conditions on the parameters of cells to leave out")
    timeout: Annotated[Number, Field(gt=0, le=1e7)] | None = Field(
        None, description="Seconds that a cell may take"
    )
    structural: list[str] = Field([], description="Parameters that change the shapes your function returns")
    vectorized: bool = Field(False, description="Your function takes and returns whole columns")
    fixed: dict[str, Any] = Field({}, description="Parameters with one value")
    axes: dict[str, Any] = Field({}, description="Parameters whose labels are crossed")
    cases: dict[str, list[Any]] = Field({}, description="Lists that advance together")
    sample: SampleTable | None = None
    cluster: ClusterTable | None = None

    @field_validator("exclude", "outputs", "structural", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value


def json_schema() -> dict[str, Any]:
    class ForEditors(SweepFile):
        model_config = ConfigDict(title="entrosweep sweep file")
        axes: dict[str, AxisForm] = Field({}, description=SweepFile.model_fields["axes"].description)

    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **ForEditors.model_json_schema()}
