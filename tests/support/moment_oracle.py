"""The moment problem in 80 digits, sharing nothing with the solver: no change of basis and no increments.

The problem is strictly convex, so a point that meets Eq. 5 to 40 digits is its solution however it was found.
The sums over the grid use Python's decimal numbers, which are many times faster than mpmath's.
"""

from decimal import Decimal, localcontext

import mpmath
import numpy as np

DIGITS = 80
exact = np.vectorize(lambda value: Decimal(float(value)), otypes=[object])
_exp = np.vectorize(lambda u: u.exp() if u > -5000 else Decimal(0), otypes=[object])


def power_kernel(count, cells):
    """t^k at the midpoints of [0, 1], which are not rounded to doubles."""
    with localcontext(prec=DIGITS):
        t = np.array([Decimal(2 * j + 1) / (2 * cells) for j in range(cells)])
        return np.array([t**k for k in range(count)])


def _solved(matrix, right):
    """Gaussian elimination of a positive definite matrix."""
    rows = np.column_stack([matrix, right])
    for k in range(len(rows)):
        rows[k] = rows[k] / rows[k, k]
        others = np.arange(len(rows)) != k
        rows[others] -= np.outer(rows[others, k], rows[k])
    return rows[:, len(rows) :]


class Oracle:
    def __init__(self, kernel, data, widths, default):
        self.kernel = kernel if kernel.dtype == object else exact(kernel)
        self.data, self.widths, self.default = exact(data), exact(widths), exact(default)
        self.identity = exact(np.eye(len(data)))
        self.multipliers, self.beta = exact(np.zeros(len(data))), Decimal(10**6)

    def _masses(self, multipliers):
        return self.widths * self.default * _exp(multipliers @ self.kernel)

    def _hessian(self, masses, beta):
        live = masses > Decimal("1e-120") * beta
        return (self.kernel[:, live] * masses[live]) @ self.kernel[:, live].T + beta * self.identity

    def _newton(self, beta, tolerance):
        masses = self._masses(self.multipliers)
        for _ in range(500):
            alpha = self.multipliers
            gradient = self.data - self.kernel @ masses - beta * alpha
            step = _solved(self._hessian(masses, beta), gradient)[:, 0]
            if gradient @ step < tolerance * beta:
                return
            dual = masses.sum() - alpha @ self.data + beta * (alpha @ alpha) / 2
            while True:
                trial = alpha + step
                if max(trial @ self.kernel) < 50:
                    masses = self._masses(trial)
                    if (
                        masses.sum() - trial @ self.data + beta * (trial @ trial) / 2
                        < dual - gradient @ step / 9
                    ):
                        break
                step = step / 2
            self.multipliers = trial
        raise AssertionError("the oracle did not converge")

    def solve(self, beta, sigma=None, windows=(), guess=None):
        """The outputs at a beta > 0. It is quickest with falling betas, or a guess at the multipliers."""
        with localcontext(prec=DIGITS), mpmath.workdps(DIGITS):
            beta = Decimal(float(beta))
            if guess is not None and abs(guess).max() < 1e13:  # larger ones are too coarse as doubles
                self.multipliers, self.beta = exact(guess), beta
            while self.beta > 4 * beta:
                self.beta /= 4
                self._newton(self.beta, Decimal("0.01") * min(1, Decimal("0.01") / self.beta))
            self.beta = beta
            self._newton(beta, Decimal("1e-30"))
            return {name: np.array(value, float) for name, value in self._outputs(beta, sigma, windows)}

    def _outputs(self, beta, sigma, windows):
        count, masses = len(self.data), self._masses(self.multipliers)
        x, hessian = masses / self.widths, self._hessian(masses, beta)
        inverse = _solved(hessian, self.identity)
        response = inverse @ self.kernel
        divergence = masses @ (self.multipliers @ self.kernel - 1) + self.widths @ self.default
        misfit = beta**2 * (self.multipliers @ self.multipliers)
        objective = 2 * beta * divergence + misfit
        log_determinant = mpmath.log(mpmath.det(mpmath.matrix((hessian / beta).astype(str).tolist())))
        if sigma is None:
            power = objective / (count - 2) if count > 2 else Decimal("nan")
            scatter = mpmath.log(mpmath.pi * mpmath.mpf(str(objective)))
            likelihood = mpmath.loggamma(count / 2) - mpmath.log(2) - count * scatter / 2
        else:
            power = Decimal(float(sigma)) ** 2
            scatter = mpmath.log(2 * mpmath.pi * mpmath.mpf(sigma) ** 2)
            likelihood = -count * scatter / 2 - mpmath.mpf(str(objective / power)) / 2
        yield "x_hat", x
        yield "variance", power / beta * (x / self.widths - x**2 * (self.kernel * response).sum(axis=0))
        yield "noise_variance", power * x**2 * (response**2).sum(axis=0)
        yield "multipliers", self.multipliers
        yield "misfit", misfit
        yield "divergence", divergence
        yield "n_good", count - beta * inverse.trace()
        yield "sigma_hat", power.sqrt()
        yield "log_evidence", likelihood - log_determinant / 2
        if len(windows):
            shares = exact(windows)
            overlaps = (shares * masses) @ self.kernel.T
            explained = ((overlaps @ inverse) * overlaps).sum(axis=1)
            yield "window_integral", shares @ masses
            yield "window_variance", power / beta * (shares**2 @ masses - explained)


def error(found, expected):
    """The largest difference over the largest expected value."""
    return np.max(abs(found - expected)) / max(np.max(abs(expected)), 1e-200)
