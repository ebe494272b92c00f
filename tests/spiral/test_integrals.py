import jax
import numpy as np
import pytest

from jaxsolvers import Grid, InputError, spiral

CENTRE, RADIUS = np.array([1.9, 0.35]), 0.83
WAVES = np.random.default_rng(0).uniform(-2, 2, (3, 3, 2, 1, 1))  # Two wavenumbers and a phase for each field.


def box(nx, ny):
    """Oblong, with its middle at (2, 0.5)."""
    return Grid((nx, ny), spacing=(2 / (nx - 1), 3 / (ny - 1)), origin=(1, -1))


def fields_on(grid):
    x, y = np.meshgrid(*grid.axes, indexing="ij")
    return np.sin(WAVES[0] * x + WAVES[1] * y + WAVES[2])


def exact(centre, radius):
    """The table [M b] from exact derivatives, by Gauss's rule in polar coordinates."""
    nodes, weights = np.polynomial.legendre.leggauss(20)
    r, angle = radius * (nodes[:, None] + 1) / 2, np.linspace(0, 2 * np.pi, 64, endpoint=False)
    x, y = centre[0] + r * np.cos(angle), centre[1] + r * np.sin(angle)
    phase = WAVES[0] * x + WAVES[1] * y + WAVES[2]
    d_dx, d_dy = WAVES[0] * np.cos(phase), WAVES[1] * np.cos(phase)
    motions = np.array([d_dx, d_dy, (x - 2) * d_dy - (y - 0.5) * d_dx])
    trials = np.array([*motions[:, 1], np.sin(phase[2])])
    return np.einsum("ifra,jfra,r->ij", motions[:, 0], trials, weights * r[:, 0]) * radius * np.pi / 64


def table(grid, fields, disc, backend="auto"):
    return jax.numpy.column_stack(
        spiral.moment_integrals(grid, *fields, centre=disc[:2], radius=disc[2], backend=backend)
    )


def test_second_order_with_unequal_spacing(quick_jit):
    grids = box(41, 93), box(321, 737)
    tables = quick_jit(lambda fields: [table(g, f, [*CENTRE, RADIUS]) for g, f in zip(grids, fields)])
    coarse, fine = (np.abs(found - exact(CENTRE, RADIUS)).max() for found in tables([fields_on(g) for g in grids]))
    assert np.log(coarse / fine) / np.log(8) == pytest.approx(2, abs=0.2)
    assert fine < 1e-4


def test_area_and_gradients_for_any_disc(quick_jit):
    grid, rng = box(81, 97), np.random.default_rng(1)
    weights = rng.standard_normal((3, 4))
    measure = quick_jit(jax.value_and_grad(lambda f, disc, w: (w * table(grid, f, disc)).sum(), argnums=(0, 1)))

    # With u = x, M[0, 0] is the disc's area. The first disc touches two faces, and the second some cells' sides.
    ramp, first = np.zeros((3, 2, *grid.shape)), np.eye(1, 12).reshape(3, 4)
    ramp[:, 0] = grid.axes[0][:, None]
    for disc in [(2, 0.5, 1), (2.0125, 0.5, 0.5), (2, 0.5, 0.004), *rng.uniform((1.6, 0, 0.1), (2.4, 1, 0.6), (20, 3))]:
        area, (_, slopes) = measure(ramp, np.array(disc, float), first)
        assert area == pytest.approx(np.pi * disc[2] ** 2, rel=1e-11)
        np.testing.assert_allclose(slopes, [0, 0, 2 * np.pi * disc[2]], atol=1e-7)

    fields, disc = fields_on(grid), np.array([*CENTRE, RADIUS])
    _, (by_fields, by_disc) = measure(fields, disc, weights)
    slopes = [
        (weights * (exact(CENTRE + d[:2], RADIUS + d[2]) - exact(CENTRE - d[:2], RADIUS - d[2]))).sum() / 2e-5
        for d in 1e-5 * np.eye(3)
    ]
    np.testing.assert_allclose(by_disc, slopes, atol=3e-3 * np.abs(slopes).max())
    change = 1e-5 * rng.standard_normal(fields.shape)
    difference = (measure(fields + change, disc, weights)[0] - measure(fields - change, disc, weights)[0]) / 2
    assert (by_fields * change).sum() == pytest.approx(float(difference), rel=1e-6)

    with pytest.raises(Exception, match=r"radius 1\.1 is empty or reaches outside the grid"):
        jax.block_until_ready(measure(fields, np.array([2, 0.5, 1.1]), weights))


def test_a_disc_outside_the_grid_can_go_in_a_status():
    fields = np.zeros((3, 2, 7, 9))
    (matrix, _), status = spiral.moment_integrals(box(7, 9), *fields, centre=(2.5, 0.5), radius=0.8, throw=False)
    assert matrix.shape == (3, 3) and np.isnan(matrix).all()
    with pytest.raises(InputError, match="outside the grid"):
        status.raise_if_failed()


def test_the_kernel_matches_plain_jax_in_float32(quick_jit):
    grid = box(21, 75)
    fields = np.random.default_rng(2).standard_normal((3, 2, *grid.shape)).astype(np.float32)
    ways = ["xla", "pallas"] + ["native"] * (jax.default_backend() == "cpu")
    plain, *kernels = quick_jit(lambda f: [table(grid, f, [1.7, -0.3, 0.7], way) for way in ways])(fields)
    for kernel in kernels:
        assert plain.dtype == kernel.dtype == np.float32
        np.testing.assert_allclose(kernel, plain, atol=1e-5 * np.abs(plain).max())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"centre": (2.5, 0.5)}, r"centre \(2.5, 0.5\) and radius 0.8 .* outside the grid, which has x from 1 to 3"),
        ({"radius": -1.0}, "radius -1 is empty"),
        ({"radius": np.nan}, "radius nan"),
        ({"centre": 2.0}, r"centre must have shape \(2,\)"),
        ({"state": np.zeros((2, 9, 7))}, r"state must have shape \(2, 7, 9\), but its shape is \(2, 9, 7\)"),
        ({"grid": Grid((7, 9, 3))}, "grid must be an evenly spaced Grid of two axes"),
    ],
)
def test_refusals(change, message):
    fields = dict.fromkeys(("template", "state", "tendency"), np.zeros((2, 7, 9)))
    with pytest.raises(InputError, match=message):
        spiral.moment_integrals(**{"grid": box(7, 9), **fields, "centre": (2, 0.5), "radius": 0.8, **change})
