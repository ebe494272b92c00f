import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxsolvers import InputError
from jaxsolvers.boundaries import Dirichlet, Flux, Neumann, Periodic, Robin, Wall, fill_ghosts


def filled(field, faces, **options):
    return jax.jit(lambda f, c: fill_ghosts(f, c, **options))(field, faces)


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


@pytest.mark.parametrize(("shape", "width"), [((5,), 1), ((4, 3), 2), ((3, 2, 4), 3)])
@pytest.mark.parametrize(
    ("face", "nodes", "mode"), [(Wall(), False, "symmetric"), (Neumann(), True, "reflect"), (Periodic(), False, "wrap")]
)
def test_mirrors_and_wraps_as_numpy_pads(shape, width, face, nodes, mode):
    field = noise(*shape).astype(np.float32)
    result = filled(field, [face] * len(shape), width=width, nodes=nodes)
    assert result.dtype == np.float32
    assert_array_equal(result, np.pad(field, width, mode))


def test_a_wall_reverses_the_normal_component():
    velocity = noise(2, 4, 5)
    expected = np.pad(velocity, [(0, 0), (2, 2), (2, 2)], "reflect")
    expected[0, [0, 1, -2, -1]] *= -1
    expected[1, :, [0, 1, -2, -1]] *= -1
    assert_array_equal(filled(velocity, [Wall(), Wall()], width=2, nodes=True, vector=True), expected)


def test_a_staggered_component():
    flux = noise(5, 4)
    expected = np.pad(np.pad(flux, [(2, 2), (0, 0)], "reflect"), [(0, 0), (2, 2)], "symmetric")
    expected[[0, 1, -2, -1]] *= -1
    assert_array_equal(filled(flux, [Dirichlet(0.0), Wall()], width=2, nodes=(True, False)), expected)


@pytest.mark.parametrize("nodes", [False, True])
def test_every_condition_continues_a_linear_field_into_the_corners(nodes):
    cells, h, slope, mobility, conductance = (3, 4, 2), (0.5, 0.2, 1.5), (2.0, -3.0, 0.7), 4.0, 1.3

    def exact(*x):
        return 1 + sum(s * c for s, c in zip(slope, np.meshgrid(*x, indexing="ij"))).squeeze()

    def points(width):
        return [(np.arange(-width, n + nodes + width) + (not nodes) / 2) * step for n, step in zip(cells, h)]

    x, y, z = points(0)
    faces = [
        (Flux(mobility * slope[0]), Robin(conductance, exact(1.5, y, z) + mobility * slope[0] / conductance)),
        Periodic(jump=slope[1] * 0.8),
        (Dirichlet(exact(x, y, 0.0)), Neumann(slope[2])),
    ]
    result = filled(exact(x, y, z), faces, width=3, nodes=nodes, spacing=h, mobility=mobility)
    assert_allclose(result, exact(*points(3)), atol=1e-13)


def test_uneven_cells_and_values_that_change_with_time():
    widths, centres = np.array([1.0, 2.0, 4.0]), np.array([0.5, 2.0, 5.0])
    faces = [(Neumann(lambda t: -t), Dirichlet(lambda t: 7 * t))]
    result = filled(3 * centres, faces, width=2, spacing=[widths], time=3.0)
    assert_allclose(result, 3 * np.array([-2, -0.5, 0.5, 2, 5, 9, 12]))


@pytest.mark.parametrize(("nodes", "width"), [(False, 1), (False, 5), (True, 2)])
def test_uneven_cells_continue_a_linear_field_into_the_corners(nodes, width):
    widths = [np.array([1.0, 3.0, 0.5, 2.0]), np.array([2.0, 0.5, 1.0])]
    edges = [np.cumsum(np.r_[0, np.pad(w, width, "symmetric")]) for w in widths]
    x, y = ((e if nodes else (e[1:] + e[:-1]) / 2) - e[width] for e in edges)
    exact, inside = 1 + 2 * x[:, None] - 3 * y, slice(width, -width)
    bottom = 1 + 2 * x[inside]
    faces = [(Neumann(-2.0), Neumann(2.0)), (Dirichlet(bottom), Robin(2.0, bottom - 3 * 3.5 - 3 / 2))]
    assert_allclose(filled(exact[inside, inside], faces, width=width, nodes=nodes, spacing=widths), exact, atol=1e-12)


def test_the_face_codes_of_sphere():
    f, k, h, mu, q = noise(5), np.exp(noise(5)), 0.1, 2.0, 0.3
    assert_array_equal(filled(f, [Wall()], nodes=[(False, True)]), [f[0], *f, f[-2]])  # 0 below, 1 above
    assert_array_equal(filled(f, [Periodic()]), [f[-1], *f, f[0]])  # 2
    assert_array_equal(filled(f, [(None, Wall())]), [*f, f[-1]])  # 3 below
    upwards = filled(f, [(Flux(-q), Flux(q))], spacing=h, mobility=k / mu)  # 4
    assert_allclose(upwards, [f[0] + mu * q * h / k[0], *f, f[-1] - mu * q * h / k[-1]])


def test_is_linear_and_has_a_transpose():
    def fill(field, values):
        faces = [(Dirichlet(values), Robin(2.0, values)), (Flux(values[0]), Neumann(values[1]))]
        return fill_ghosts(field, faces, width=2, mobility=np.exp(noise(3, 4)))

    inputs, weights = (noise(3, 4), noise(4)), noise(7, 8)
    value, gradient = jax.jit(jax.value_and_grad(lambda x: jnp.vdot(fill(*x), weights)))(inputs)
    assert_allclose(value, sum(np.vdot(g, x) for g, x in zip(gradient, inputs)), rtol=1e-12)


def test_the_transpose_folds_the_ghosts_of_a_robin_face():
    # With c = 2 and m = 1, a ghost is f - 2 d c f / (m + c d), which is zero at d = 1/2; with c = 6 it is -f / 2.
    fold = jax.linear_transpose(lambda field: fill_ghosts(field, [(Robin(2.0), Robin(6.0))]), np.zeros(3))
    assert_allclose(fold(np.array([1.0, 2.0, 3.0, 4.0, 5.0]))[0], [2.0, 3.0, 1.5])


@pytest.mark.parametrize(
    ("faces", "options", "message"),
    [
        ([(Periodic(), Wall()), Wall()], {}, "low face of axis 0 is periodic but has no partner"),
        ([Wall(), (Periodic(1.0), Periodic(2.0))], {}, "axis 1 give different jumps"),
        ([Wall(), Dirichlet(np.ones(4))], {}, r"low face of axis 1 .* shape \(3,\), not \(4,\)"),
        ([Wall()] * 3, {}, "faces lists 3 axes"),
        ([(0.0, 1.0)], {}, r"faces\[0\] must be a \(low, high\) pair"),
        (Wall(), {}, "faces must list"),
        ([Wall()] * 2, {"vector": True}, "2 components"),
        ([Wall()] * 2, {"width": -1}, "width must be"),
        ([Wall()] * 2, {"nodes": [True]}, "nodes must have one entry"),
        ([Flux(1.0)] * 2, {"mobility": np.ones(3)}, "mobility must be"),
        ([(Wall(), None), Wall()], {"width": 4}, "too few points"),
    ],
)
def test_refusals(faces, options, message):
    with pytest.raises(InputError, match=message):
        fill_ghosts(np.ones((3, 4)), faces, **options)
