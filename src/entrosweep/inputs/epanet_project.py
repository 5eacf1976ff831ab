"""Opening an EPANET file with the toolkit, and freezing it at one moment of its simulation."""

import ctypes
import locale
import os
import re
import tempfile
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from entrosweep.core.errors import InputError, import_extra
from entrosweep.core.model import Array
from entrosweep.inputs.table_cells import decode

toolkit = import_extra("epanet_plus", "water", "Reading an EPANET file")
EN = toolkit.EpanetConstants
Project = Any

WARNINGS = [1, 2, 3, 4, 5, 6]
"""The toolkit's codes for a solution that it has doubts about. Each is judged from the solution itself."""
SHUT, OPEN, ACTIVE = 2, 3, 4
"""Of the solver's own link states. Those below SHUT are closed by the hydraulics, not by an order."""

_library = ctypes.CDLL(toolkit.epanet_wrapper.epanet.__file__)


def call(project: Project, function: str, what: int, values: Array) -> Array:
    """Get or set an array of values through the toolkit's C interface.

    The wrappers of epanet-plus 0.3 leak a copy of the array at each such call, and its getstatistic fails.
    """
    pointer = ctypes.c_void_p(values.ctypes.data)
    spare = [ctypes.byref(ctypes.c_int())] if function.startswith("set") else []
    if code := getattr(_library, f"EN_{function}")(ctypes.c_void_p(project.ph), what, pointer, *spare):
        raise RuntimeError(project.geterror(code))
    return values


def _load(content: bytes, folder: Path, report: str) -> Project:
    project = toolkit.EpanetAPI(use_project=True, ignore_error_codes=WARNINGS)
    numbers = locale.setlocale(locale.LC_NUMERIC)
    project.createproject()
    locale.setlocale(locale.LC_NUMERIC, numbers)  # the toolkit has just switched the process to the user's
    (folder / "network.inp").write_bytes(content)
    try:
        project.open(str(folder / "network.inp"), report, "")
        project.setreport("STATUS NO")
        project.openH()
    except RuntimeError:
        project.close()
        project.deleteproject()
        raise
    return project


def open_project(content: bytes, name: str) -> Project:
    """A project with its solver open. It keeps no file, so processes cannot collide."""
    content = decode(content).encode()
    with tempfile.TemporaryDirectory() as folder:
        try:
            project = _load(content, Path(folder), os.devnull)
        except RuntimeError as error:
            raise InputError(
                f"{name} is refused by EPANET. {_reasons(content, Path(folder)) or error}"
            ) from None
    project.setreport("MESSAGES NO")
    handle, library = project.ph, toolkit.epanet_wrapper.epanet
    weakref.finalize(project, lambda: (library.EN_closeH(handle), library.EN_deleteproject(handle)))
    _refuse_pressure_driven(project, name)
    return project


def _reasons(content: bytes, folder: Path) -> str:
    """The toolkit explains itself only in a report, so load the file again with one."""
    report = folder / "report.txt"
    try:
        _load(content, folder, str(report))
    except RuntimeError:
        errors = re.findall(r"Error \d+:.*(?:\n(?! *Error).*\S.*)?", report.read_text(errors="replace"))
        return " ".join(" ".join(error.split()) for error in errors[:3])
    return ""


def _refuse_pressure_driven(project: Project, name: str) -> None:
    """An outflow that follows the pressure is no independent prior."""
    remedy = "Such an outflow depends on the pressure, which entrosweep does not linearise."
    if project.getdemandmodel()[0] == EN.EN_PDA:
        raise InputError(f"{name} sets DEMAND MODEL PDA (pressure-driven demands). {remedy} Use DDA.")
    if (emitters := np.flatnonzero(project.getnodevalues(EN.EN_EMITTER))).size:
        node = project.getnodeid(int(emitters[0]) + 1)
        raise InputError(f"{name} has an emitter at {node!r} in [EMITTERS]. {remedy} Make it a demand.")
    leaks = np.add(project.getlinkvalues(EN.EN_LEAK_AREA), project.getlinkvalues(EN.EN_LEAK_EXPAN))
    if leaks.any():
        pipe = project.getlinkid(int(np.argmax(leaks)) + 1)
        raise InputError(f"{name} has leakage on {pipe!r} in [LEAKAGE]. {remedy} Make it a demand.")


def _run_until(project: Project, name: str, seconds: int) -> None:
    project.settimeparam(EN.EN_DURATION, seconds)
    project.initH(EN.EN_INITFLOW)
    try:
        while (now := project.runH()) < seconds:
            if seconds - now < project.gettimeparam(EN.EN_HYDSTEP):
                project.settimeparam(EN.EN_HYDSTEP, seconds - now)
            if not project.nextH():
                raise RuntimeError("The network is unbalanced and the file says to stop")
    except RuntimeError as error:
        raise InputError(f"EPANET cannot simulate {name} up to hour {seconds / 3600:g}. {error}.") from None


def freeze(project: Project, name: str, hour: float) -> None:
    """Simulate up to `hour`, then make that moment the start, with one plain demand at each junction.

    Tank levels, pump speeds and whatever rules and timers have ordered stay as they then are. Only the
    controls on a junction's pressure still act.
    """
    _run_until(project, name, round(hour * 3600))
    junctions = project.getcount(EN.EN_NODECOUNT) - project.getcount(EN.EN_TANKCOUNT)
    demands, heads = project.getnodevalues(EN.EN_FULLDEMAND), project.getnodevalues(EN.EN_HEAD)
    states, settings = project.getlinkvalues(EN.EN_PUMP_STATE), project.getlinkvalues(EN.EN_SETTING)
    project.setoption(EN.EN_DEMANDMULT, 1)
    project.setoption(EN.EN_DEMANDPATTERN, 0)
    for node in range(1, junctions + 1):
        for category in range(project.getnumdemands(node), 1, -1):
            project.deletedemand(node, category)
        project.setjuncdata(node, project.getnodevalue(node, EN.EN_ELEVATION), demands[node - 1], "")
    for node in range(junctions + 1, len(heads) + 1):
        level = heads[node - 1]
        if project.getnodetype(node) == EN.EN_TANK:
            low, high = (project.getnodevalue(node, end) for end in (EN.EN_MINLEVEL, EN.EN_MAXLEVEL))
            level = min(max(level - project.getnodevalue(node, EN.EN_ELEVATION), low + 1e-9), high - 1e-9)
        if hour or project.getnodetype(node) != EN.EN_TANK:
            project.setnodevalue(node, EN.EN_TANKLEVEL, level)
        project.setnodevalue(node, EN.EN_PATTERN, 0)
    for link, (state, setting) in enumerate(zip(states, settings, strict=True), 1):
        kind = project.getlinktype(link)
        if kind == EN.EN_PUMP:
            project.setlinkvalue(link, EN.EN_LINKPATTERN, 0)
            project.setlinkvalue(link, EN.EN_INITSETTING, setting)
        if kind > EN.EN_PUMP and kind != EN.EN_GPV and (setting or state == ACTIVE):
            project.setlinkvalue(link, EN.EN_INITSETTING, setting)
        elif kind != EN.EN_CVPIPE:
            project.setlinkvalue(link, EN.EN_INITSTATUS, int(state != SHUT))
    for control in range(project.getcount(EN.EN_CONTROLCOUNT), 0, -1):
        if not 0 < project.getcontrol(control)[3] <= junctions:
            project.deletecontrol(control)
    project.setoption(EN.EN_UNBALANCED, 0)  # no extra trials, in which valves could not switch
    project.setoption(EN.EN_TRIALS, max(project.getoption(EN.EN_TRIALS), 100))
