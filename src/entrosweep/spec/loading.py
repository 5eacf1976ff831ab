"""Reading a sweep from a file or a dict, and checking it as a whole."""

import inspect
import math
import os
import re
import tomllib
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from entrosweep import models
from entrosweep.core.errors import InputError, suggestion
from entrosweep.core.expression import Condition
from entrosweep.core.files import Files
from entrosweep.core.model import Model, Parameter
from entrosweep.planning.grid import DESIGN_DIMENSIONS
from entrosweep.planning.sample import Sample
from entrosweep.planning.sweep import ModelSource, Queue, Sweep, structure_key
from entrosweep.spec.schema import ClusterTable, SweepFile
from entrosweep.spec.tables import at, parsed
from entrosweep.spec.values import axis_labels, checked, column, fixed_value, parameter_named, plain

MAX_SWEEP_BYTES = 32 << 20
MAX_CELLS = 10**11
MAX_GROUPS = 10_000
MAX_DIMENSIONS = 24
MAX_SAMPLE_VALUES = 200_000_000

SweepLike = str | os.PathLike[str] | Mapping[str, Any]


def load(
    sweep: SweepLike,
    store: str | os.PathLike[str] | None = None,
    timeout: float | None = None,
    cluster: Mapping[str, Any] | None = None,
) -> Sweep:
    """The other arguments override what the sweep says."""
    if isinstance(sweep, Mapping):
        origin, folder, stem, content = "the sweep", Path.cwd(), "sweep", dict(sweep)
    else:
        path = Path(sweep)
        origin, folder, stem, content = str(path), path.absolute().parent, path.stem, _read(path)
    if cluster and isinstance(content.setdefault("cluster", {}), dict):
        content["cluster"] = content["cluster"] | dict(cluster)
    if timeout is not None:
        content["timeout"] = timeout
    with at(origin):
        return _resolve(content, origin, Files(folder), stem, store)


def load_cell(model: Any, values: Mapping[str, Any]) -> Sweep:
    """The sweep behind `solve`. For a built-in model, a list where one number is expected is an axis."""
    top = {key: values[key] for key in ("seed", "outputs") if key in values}
    if top and (callable(model) or ":" in str(model)):
        files = Files(Path.cwd())
        named = inspect.signature(model if callable(model) else files.function(model)).parameters
        files.modules.deactivate()
        top = {key: value for key, value in top.items() if key not in named}
    values = {name: value for name, value in values.items() if name not in top}
    axes = {}
    if isinstance(model, str) and ":" not in model:
        for name, value in values.items():
            parameter = parameter_named(models.built_in(model), name)
            if not parameter.structural and isinstance(value := plain(value), list):
                try:
                    checked(parameter, [value])
                except InputError:
                    axes[name] = value
    fixed = {name: value for name, value in values.items() if name not in axes}
    content = {"model": model, **top, "fixed": fixed, "axes": axes}
    return _resolve(content, "the cell", Files(Path.cwd()), "", None)


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_SWEEP_BYTES + 1)
        if len(content) > MAX_SWEEP_BYTES:
            raise InputError(
                f"{path} is over the limit of 32 MiB for a sweep file. Put data in a table file."
            )
        return tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Give the path of a sweep file.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Words need straight quotes, numbers a digit on both sides "
            "of the point, and paths forward slashes."
        ) from None


def _resolve(content: dict[str, Any], origin: str, files: Files, stem: str, store: Any) -> Sweep:
    function = content.pop("model") if callable(content.get("model")) else None
    own = function is not None or ":" in str(content.get("model"))
    content = {key: plain(value, keep_arrays=own and key == "fixed") for key, value in content.items()}
    file = parsed(SweepFile, {"model": ":", **content} if function else content)
    source, code = ModelSource(file.model, file.vectorized), ""
    with at("model"):
        if function:
            from entrosweep.models.function.callables import packed

            source, code = packed(function, file.vectorized, files.modules)
        model = models.load(source, files)
    if not own and (file.structural or file.vectorized):
        raise InputError(
            f"`structural` and `vectorized` are for your own functions. Remove them for {model.name}."
        )
    parameters = _parameters(file, model)

    def each(table: str, check: Any) -> dict[str, Any]:
        found = {}
        for name, value in getattr(file, table).items():
            with at(f"{table}.{name}"):
                found[name] = check(parameters[name], value)
        return found

    if store is None:
        store = Path("results", f"{stem}.zarr") if file.store is None else _beside(file.store, files.folder)
    sweep = Sweep(
        origin=origin,
        model=source,
        fingerprint=model.fingerprint + (code and f"-{code}"),
        seed=file.seed,
        files=files,
        fixed=each("fixed", fixed_value),
        defaults={parameter.name: parameter.default for parameter in model.parameters if not own},
        axes=each("axes", axis_labels),
        written_axes=file.axes,
        cases=_cases(each("cases", column)),
        sample=_sample(file, parameters),
        swept={name: replace(p, type=None) for name, p in parameters.items() if name not in file.fixed},
        exclude=_conditions(
            file, [*parameters, *(p.name for p in model.parameters if p.default is not None)]
        ),
        outputs=(file.outputs and tuple(dict.fromkeys(file.outputs))) or None,
        store=_beside(os.fspath(store), Path.cwd()),
        timeout=file.timeout,
        queue=_queue(file.cluster) if file.cluster else None,
    )
    _check_size(sweep)
    if own:
        model.prepare(sweep.setup(sweep.structures()[0]))  # refuses a sweep that omits an argument
    return sweep


def _beside(store: str, folder: Path) -> str:
    return store if "://" in store else str(folder / Path(store).expanduser())


def _parameters(file: SweepFile, model: Model) -> dict[str, Parameter]:
    """Every parameter that the file names."""
    tables = {"fixed": file.fixed, "axes": file.axes, "cases": file.cases}
    found: dict[str, Parameter] = {}
    for table, names in {**tables, "sample.factors": file.sample.factors if file.sample else {}}.items():
        for name in names:
            with at(f"{table}.{name}"):
                if name in found:
                    raise InputError("it is given in two tables. Keep one.")
                if name in SweepFile.model_fields and name not in (p.name for p in model.parameters):
                    raise InputError("it is a top-level key. Move it above the first [table].")
                found[name] = parameter_named(model, name)
                if table != "fixed" and name in DESIGN_DIMENSIONS and (file.cases or file.sample):
                    raise InputError("that is the name of the design's own dimension. Rename the parameter.")
    for name in file.structural:
        with at("structural"):
            parameter_named(model, name)
    return {name: replace(p, structural=p.structural or name in file.structural) for name, p in found.items()}


def _cases(columns: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
    if len({len(values) for values in columns.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(values)}" for name, values in columns.items())
        raise InputError(f"cases: the lists must be equally long, but {lengths}.")
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    cases = tuple(dict(zip(columns, row, strict=True)) for row in rows)
    for case, count in Counter(map(structure_key, cases)).most_common(1):
        if count > 1:
            raise InputError(f"cases: {dict(sorted(case))} comes twice. For repeats, add a `replicate` axis.")
    return cases


def _sample(file: SweepFile, parameters: Mapping[str, Parameter]) -> Sample | None:
    if file.sample is None:
        return None
    factors = {name: distribution.parts() for name, distribution in file.sample.factors.items()}
    sample = Sample(file.sample.method, file.sample.n, factors, file.seed)
    if len(factors) * math.prod(map(len, sample.dimensions.values())) > MAX_SAMPLE_VALUES:
        raise InputError(f"sample: it is over the limit of {MAX_SAMPLE_VALUES:,} factor values. Lower n.")
    for name in factors:
        with at(f"sample.factors.{name}"):
            if parameters[name].structural:
                raise InputError("a structural parameter cannot be a factor. Move it to [axes].")
            if sample.method == "sobol" and name in ("A", "B"):
                raise InputError("A and B are the names of the Sobol matrices. Rename the parameter.")
            checked(parameters[name], [sample.draws[name].min().item(), sample.draws[name].max().item()])
    return sample


def _conditions(file: SweepFile, known: list[str]) -> tuple[Condition, ...]:
    with at("exclude"):
        conditions = tuple(map(Condition, file.exclude))
        for condition in conditions:
            for name in sorted(condition.names - set(known)):
                raise InputError(f"{name!r} in {condition.text!r} has no value. {suggestion(name, known)}")
    return conditions


def _queue(table: ClusterTable) -> Queue:
    *days, hours, minutes, seconds = map(int, re.split("[-:]", table.walltime))
    walltime = ((sum(days) * 24 + hours) * 60 + minutes) * 60 + seconds
    if walltime < 60:
        raise InputError(
            f"cluster.walltime is {table.walltime!r}. Give at least a minute, as hours:minutes:seconds."
        )
    return Queue(
        **table.model_dump(exclude={"walltime", "setup"}), walltime=walltime, setup=tuple(table.setup)
    )


def _check_size(sweep: Sweep) -> None:
    lengths = {name: len(labels) or 1 for name, labels in sweep.axes.items()}
    if sweep.sample:
        lengths |= {name: len(labels) for name, labels in sweep.sample.dimensions.items()}
    listed = {tuple(case.get(name) for name in sweep.structural) for case in sweep.cases}
    groups = math.prod(lengths.get(name, 1) for name in sweep.structural) * max(len(listed), 1)
    cells = math.prod(lengths.values()) * max(len(sweep.cases), 1)
    for what, count, limit in (
        ("dimensions", len(lengths), MAX_DIMENSIONS),
        ("groups", groups, MAX_GROUPS),
        ("cells", cells, MAX_CELLS),
    ):
        if count > limit:
            raise InputError(
                f"it has {count:,} {what}, and the limit is {limit:,}. Shorten or split its axes."
            )
