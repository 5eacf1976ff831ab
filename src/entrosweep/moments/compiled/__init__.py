"""The numba kernels. An edit to any file of this folder compiles them all afresh.

They work in the units of `moments.basis`: the default model has unit mass, y_j is the mass of the estimate in
grid cell j, and ln(y / default) = a . V for the coefficients a. The estimate minimises the convex dual

    sum_j y_j - a . b + a . P a / 2,        P = diag(beta * stiffness),

whose gradient is Eq. 5 and whose Hessian is H = V diag(y) V' + P.
"""
