"""The `moments` model: from parameters and users' files to the moment solver."""

from entrosweep.core.digests import code_digest
from entrosweep.core.model import Model, Problem, Setup
from entrosweep.models.moments.declarations import OUTPUTS, PARAMETERS

RESULT_VERSION = 1


def _prepare(setup: Setup) -> Problem:
    from entrosweep.models.moments.problem import MomentProblem  # listing the model needs no numba

    return MomentProblem(setup)


MODEL = Model(
    name="moments",
    summary="A positive function and its error bars from noisy moments, by Bayesian maximum entropy",
    parameters=PARAMETERS,
    outputs=OUTPUTS,
    fingerprint=f"{RESULT_VERSION}-{code_digest('moments', 'models/moments', 'inputs')}",
    prepare=_prepare,
)
