"""Training with whole-batch normalisation on a CPU, at the speed of its cache.

A layer that runs over a whole batch reads and writes main memory. Between two batch norms,
though, no example needs another. So the network is traced on a few examples and cut at each
`pmean`. Each stage then loops over the batch, and only its result leaves the cache. The numbers
are those of the plain network.
"""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any

import jax
from jax.ad_checkpoint import checkpoint_name
from jax.extend.core import JaxprEqn, Literal, Var
from jaxtyping import Array, PyTree

from trisl_jax._host.cpu.convolution import convolve

_STEPS_IN_CACHE = 4096
"""The time steps, over all its examples, that one turn of a stage's loop takes."""
_KEPT = "stage result"


def _variables(atoms: Iterable[Any]) -> list[Var]:
    return list(dict.fromkeys(atom for atom in atoms if not isinstance(atom, Literal)))


def _read(atoms: Iterable[Any], known: Mapping[Var, Array]) -> list[Any]:
    return [atom.val if isinstance(atom, Literal) else known[atom] for atom in atoms]


def _is_plain_convolution(equation: JaxprEqn) -> bool:
    p = equation.params
    return (
        equation.primitive.name == "conv_general_dilated"
        and p["dimension_numbers"] == ((0, 2, 1), (2, 1, 0), (0, 2, 1))
        and {*p["lhs_dilation"], *p["rhs_dilation"], p["feature_group_count"]} == {1}
    )


def _evaluate(
    equations: Sequence[JaxprEqn], known: Mapping[Var, Array], kept: Container[Var] = ()
) -> dict[Var, Array]:
    """The known values, and those that the equations give. The backward pass may read `kept`."""
    known = dict(known)
    for equation in equations:
        primitive, params = equation.primitive, equation.params
        values = _read(equation.invars, known)
        if _is_plain_convolution(equation):
            result = convolve(*values, *params["padding"], *params["window_strides"])
        else:
            result = primitive.bind(*values, **primitive.get_bind_params(params))
        for variable, value in zip(equation.outvars, jax.tree.leaves(result), strict=True):
            known[variable] = checkpoint_name(value, _KEPT) if variable in kept else value
    return known


def _stage(
    equations: Sequence[JaxprEqn],
    shared: Mapping[Var, Array],
    each: Mapping[Var, Array],
    needed: set[Var],
) -> dict[Var, Array]:
    """Runs the equations on each chunk. The backward pass computes again all but the results."""
    inputs = [v for v in _variables(v for e in equations for v in e.invars) if v in each]
    outputs = [v for e in equations for v in e.outvars if v in needed]

    def on_chunk(values: list[Array]) -> list[Array]:
        known = _evaluate(equations, {**shared, **dict(zip(inputs, values, strict=True))}, needed)
        return [known[v] for v in outputs]

    policy = jax.checkpoint_policies.save_only_these_names(_KEPT)
    again = jax.checkpoint(on_chunk, prevent_cse=False, policy=policy)
    results = jax.lax.map(again, [each[v] for v in inputs])
    return dict(zip(outputs, results, strict=True))


def in_stages(fn: Callable[..., PyTree], x: Array, *others: PyTree) -> PyTree:
    """`fn(x, *others)` for sequences `x`, where examples meet only in a `pmean` of their mean.

    Every argument has the batch on its first axis, and so has each result that needs an example.
    """
    fits = max(_STEPS_IN_CACHE // x.shape[1], 1)
    size = max(n for n in range(1, fits + 1) if len(x) % n == 0)
    chunks = jax.tree.map(lambda a: a.reshape(-1, size, *a.shape[1:]), (x, *others))
    traced, shapes = jax.make_jaxpr(fn, return_shape=True)(*jax.tree.map(lambda a: a[0], chunks))
    program, pending = traced.jaxpr, list[JaxprEqn]()
    shared = dict(zip(program.constvars, traced.consts, strict=True))
    each = dict(zip(program.invars, jax.tree.leaves(chunks), strict=True))
    varying, results = set(each), set(_variables(program.outvars))

    for number, equation in enumerate(program.eqns):
        if varying.isdisjoint(_variables(equation.invars)):
            shared = _evaluate([equation], shared)
        elif equation.primitive.name != "psum":
            pending.append(equation)
            varying.update(equation.outvars)
        else:
            if pending:
                later = _variables(v for e in program.eqns[number:] for v in e.invars)
                each |= _stage(pending, shared, each, {*later, *results})
            means = {v: each[v].mean(axis=0) for v in _variables(equation.invars)}
            shared, pending = _evaluate([equation], shared | means), []
    each |= _stage(pending, shared, each, results)
    whole = shared | {v: each[v].reshape(len(x), *each[v].shape[2:]) for v in results & varying}
    return jax.tree.unflatten(jax.tree.structure(shapes), _read(program.outvars, whole))
