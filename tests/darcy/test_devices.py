"""The grid split between devices."""

import functools

import jax
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.testing import assert_allclose

from jaxsolvers import Grid, InputError, darcy
from jaxsolvers.boundaries import Dirichlet, Flux, Periodic, Wall
from jaxsolvers.darcy._split_lines import SplitLines
from jaxsolvers.indexing._halos import Slabs
from tests.indexing.compiled import messages, needs_eight_devices, quick_jit, shapes

pytestmark = pytest.mark.brief

pytestmark = needs_eight_devices


@pytest.mark.parametrize(("count", "depth", "ring"), [(1, 4, True), (2, 3, True), (8, 13, True), (8, 8, False)])
def test_lines_through_the_slabs_are_solved_exactly(count, depth, ring):
    rng = np.random.default_rng(depth)
    leak, link, r = np.exp(2 * rng.normal(size=(3, depth, 5)))
    link[-1] *= ring
    slabs = Slabs.of(jax.devices()[:count], depth, periodic=ring)
    x = np.asarray(quick_jit(lambda leak, link, r: SplitLines(leak, link, slabs).solve(r))(leak, link, r))
    onward = link * (x - np.roll(x, -1, 0))
    assert_allclose(leak * x + onward - np.roll(onward, 1, 0), r, rtol=1e-9)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_layered_rock_and_its_gradient(count):
    k = np.exp(np.random.default_rng(0).normal(size=14))
    effective = functools.partial(darcy.effective_permeability, Grid(14), devices=jax.devices()[:count], throw=False)
    mean, gradient = quick_jit(jax.value_and_grad(effective))(k)
    assert_allclose(mean, 1 / np.mean(1 / k), rtol=1e-12)
    assert_allclose(gradient, (mean / k) ** 2 / 14, rtol=1e-7)


def test_wells_and_sealed_pockets_on_eight_devices_and_no_field_is_ever_whole():
    rng, shape = np.random.default_rng(0), (8, 2, 232)
    k, weights = np.exp(rng.normal(size=shape)), rng.normal(size=shape)
    k *= rng.random(shape) > 0.2
    k[2], k[5], k[:, :, 100:103] = 0, 0, 0  # The middle is sealed, in two halves that only the first well joins.
    k[3:5, :, :4], k[6, 0] = 1, 1
    wells = [darcy.Well((3.0, 0.0), 0.01, rate=0.0), darcy.Well((7.0, 1.0), 0.01, pressure=1.0)]
    faces = [(Dirichlet(1.0), Flux(0.0)), Wall(), Wall()]
    options = {"wells": wells, "gravity": (0, 0, -0.01), "density": 1.0, "rtol": 1e-11, "throw": False}

    def loss(k, weights, devices):
        flow = darcy.steady(Grid(shape), k, faces, devices=devices, **options)
        return (flow.pressure * weights).sum() + flow.well_pressures.sum(), flow

    def program(devices):
        return quick_jit(jax.grad(functools.partial(loss, devices=devices), has_aux=True))

    stored = jax.device_put((k, weights), NamedSharding(Mesh(jax.devices(), "z"), PartitionSpec(None, None, "z")))
    split = program(jax.devices()).lower(*stored).compile()
    (gradient, flow), (expected_gradient, expected) = split(*stored), program(None)(k, weights)
    assert flow.status.ok and flow.iterations <= expected.iterations + 20
    assert_allclose(flow.pressure, expected.pressure, atol=1e-8)
    assert_allclose(flow.to_xarray()["well_rates"], expected.well_rates, atol=1e-8)
    assert_allclose(flow.fluxes[2], expected.fluxes[2], atol=1e-8)
    assert_allclose(np.asarray(gradient)[k > 0], np.asarray(expected_gradient)[k > 0], atol=1e-6)
    assert "all-gather" not in dict(messages(split))
    assert not [dims for dims in shapes(split.as_text()) if np.prod(dims) >= k.size and max(dims) in range(232, 241)]


def test_a_periodic_transient_on_three_devices_follows_the_decay_of_a_mode():
    grid, faces, dt = Grid((14, 3)), [Periodic(), Periodic()], 0.5
    x, y = np.meshgrid(*grid.axes, indexing="ij")
    mode = np.sin(2 * np.pi * (x / 14 + y / 3))
    rate = 4 * (np.sin(np.pi / 14) ** 2 + np.sin(np.pi / 3) ** 2)

    @quick_jit
    def run(k):
        options = {"storage": 1.0, "theta": 1.0, "rtol": 1e-11, "devices": jax.devices()[:3], "throw": False}
        flow = darcy.transient(grid, k, faces, mode, [dt, 2 * dt], **options)
        return flow

    k = np.ones(grid.shape)
    assert_allclose(
        run(k).to_xarray()["pressure"].sel(time=2 * dt).transpose("x", "y"), mode / (1 + rate * dt) ** 2, atol=1e-9
    )
    k[11, 2] = -3
    with pytest.raises(InputError, match=r"is -3 in cell \(11, 2\)"):
        run(k).status.raise_if_failed()


def test_devices_must_be_devices():
    with pytest.raises(InputError, match="devices must"):
        darcy.steady(Grid(4), 1.0, [Dirichlet(0.0)], devices=2)
