"""The model `network`: Bayes and MaxEnt inference on a flow network, under perturbations."""

from entrosweep.core.digests import code_digest
from entrosweep.core.model import Model, Problem, Setup
from entrosweep.models.network.declarations import PARAMETERS, outputs

RESULT_VERSION = 1


def _prepare(setup: Setup) -> Problem:
    from entrosweep.models.network.problem import NetworkProblem

    return NetworkProblem(setup)


MODEL = Model(
    name="network",
    summary="Flows and potentials of a network, with Bayes and MaxEnt error bars, from priors and sensors",
    parameters=PARAMETERS,
    outputs=outputs("observation", None, None),
    fingerprint=f"{RESULT_VERSION}-{code_digest('networks', 'models/network', 'inputs')}",
    prepare=_prepare,
)
