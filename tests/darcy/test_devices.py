"""The grid split between devices."""

import functools

import jax
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.testing import assert_allclose

from jaxsolvers import Grid, InputError, darcy
from jaxsolvers.boundaries import Dirichlet, Flux, Periodic, Wall
from jaxsolvers.darcy._multigrid._split_cycle import SplitMultigrid
from jaxsolvers.indexing._halos import Slabs
from tests.indexing.compiled import messages, needs_eight_devices, quick_jit, shapes

pytestmark = [pytest.mark.brief, needs_eight_devices]


@pytest.mark.parametrize(
    ("count", "shape", "periodic"),
    [(1, (2, 6, 3), (False, True, False)), (3, (3, 13, 5), (True, True, True)), (8, (3, 33, 5), (False,) * 3)],
    ids=["its own neighbour", "odd rings", "a short slab and an idle device"],
)
def test_the_cycle_is_symmetric_and_nearly_an_inverse(count, shape, periodic):
    links, leak = np.exp(np.random.default_rng(0).normal(size=(3, *shape))), np.zeros(shape)
    units, leak[0, 0] = np.eye(leak.size).reshape(-1, *shape), 1
    matrix = leak * units
    for axis, link in enumerate(links):
        np.moveaxis(link, axis, 0)[-1] *= periodic[axis]
        onward = link * (units - np.roll(units, -1, axis + 1))
        matrix += onward - np.roll(onward, 1, axis + 1)
    slabs = Slabs.of(jax.devices()[:count], shape[1], periodic=periodic[1])
    apply = quick_jit(lambda leak, links, r: jax.vmap(SplitMultigrid(leak, list(links), periodic, slabs))(r))
    inverse = np.reshape(apply(leak, links, units), (leak.size, -1))
    assert_allclose(inverse, inverse.T, atol=1e-12)
    eigenvalues = np.linalg.eigvals(inverse @ matrix.reshape(inverse.shape)).real
    assert eigenvalues.min() > 0.3 and eigenvalues.max() < 1.3


def test_layered_rock_and_its_gradient():
    k = np.exp(np.random.default_rng(0).normal(size=13))
    effective = functools.partial(darcy.effective_permeability, Grid(13), devices=jax.devices(), throw=False)
    (mean, status), gradient = quick_jit(jax.value_and_grad(effective, has_aux=True))(k)
    assert status.ok
    assert_allclose(mean, 1 / np.mean(1 / k), rtol=1e-12)
    assert_allclose(gradient, (mean / k) ** 2 / 13, rtol=1e-7)


def test_rough_rock_takes_hardly_more_iterations_whichever_axis_is_strongly_coupled():
    k = np.exp(2 * np.random.default_rng(0).normal(size=(61, 16, 8)))

    def iterations(devices):
        faces = [Wall(), (Dirichlet(1.0), Dirichlet(0.0)), Wall()]
        solve = quick_jit(lambda k: darcy.steady(Grid(k[0].shape), k, faces, devices=devices, throw=False).iterations)
        return np.array([solve(tuple(k * (100 if axis == strong else 1) for axis in "xyz")) for strong in " xyz"])

    assert np.all(iterations(jax.devices()) <= iterations(None) + 3)


def gradient_with_wells(devices):
    wells = [darcy.Well((3.0, 0.0), 0.01, rate=0.0), darcy.Well((7.0, 1.0), 0.01, pressure=1.0)]
    faces = [(Dirichlet(1.0), Flux(0.0)), Wall(), Wall()]
    options = {"wells": wells, "gravity": (0, 0, -0.01), "density": 1.0, "rtol": 1e-11, "throw": False}

    def loss(k, weights):
        flow = darcy.steady(Grid(k.shape), k, faces, devices=devices, **options)
        return (flow.pressure * weights).sum() + flow.well_pressures.sum(), flow

    return quick_jit(jax.grad(loss, has_aux=True))


@pytest.fixture(scope="module")
def pockets():
    """Rock with sealed pockets and a loss's weights; then the gradient and the flow without `devices`."""
    rng, shape = np.random.default_rng(0), (8, 2, 240)
    k, weights = np.exp(rng.normal(size=shape)), rng.normal(size=shape)
    k *= rng.random(shape) > 0.2
    k[2], k[5], k[:, :, 100:103] = 0, 0, 0  # The middle is sealed, in two halves that only the first well joins.
    k[3:5, :, :4], k[6, 0] = 1, 1
    return k, weights, *gradient_with_wells(None)(k, weights)


def test_results_and_gradients_agree_and_no_field_is_ever_whole(pockets):
    (k, weights, expected_gradient, expected), devices = pockets, jax.devices()
    stored = jax.device_put((k, weights), NamedSharding(Mesh(devices, "z"), PartitionSpec(None, None, "z")))
    program = gradient_with_wells(devices).lower(*stored).compile()
    gradient, flow = program(*stored)
    assert flow.status.ok
    assert_allclose(flow.pressure, expected.pressure, atol=1e-8)
    assert_allclose(flow.to_xarray()["well_rates"], expected.well_rates, atol=1e-8)
    for flux, expected_flux in zip(flow.fluxes, expected.fluxes):
        assert_allclose(flux, expected_flux, atol=1e-8)
    assert_allclose(np.asarray(gradient)[k > 0], np.asarray(expected_gradient)[k > 0], atol=1e-6)
    sent = messages(program)
    assert {kind for kind, _ in sent} == {"collective-permute", "all-reduce"}
    assert max(size for kind, size in sent if kind == "collective-permute") <= k[..., 0].size
    assert max(size for _, size in sent) < k.size / 6
    assert not [dims for dims in shapes(program.as_text()) if np.prod(dims) >= k.size and k.shape[2] in dims]


def test_a_periodic_transient_on_three_devices_follows_the_decay_of_a_mode():
    grid, faces, dt = Grid((14, 3)), [Periodic(), Periodic()], 0.5
    x, y = np.meshgrid(*grid.axes, indexing="ij")
    mode = np.sin(2 * np.pi * (x / 14 + y / 3))
    rate = 4 * (np.sin(np.pi / 14) ** 2 + np.sin(np.pi / 3) ** 2)

    @quick_jit
    def run(k):
        options = {"storage": 1.0, "theta": 1.0, "rtol": 1e-11, "devices": jax.devices()[:3], "throw": False}
        return darcy.transient(grid, k, faces, mode, [dt, 2 * dt], substeps=1, **options)

    k = np.ones(grid.shape)
    assert_allclose(
        run(k).to_xarray()["pressure"].sel(time=2 * dt).transpose("x", "y"), mode / (1 + rate * dt) ** 2, atol=1e-9
    )
    k[11, 2] = -3
    with pytest.raises(InputError, match=r"is -3 at index \(11, 2\)"):
        run(k).status.raise_if_failed()


def test_devices_must_be_devices():
    with pytest.raises(InputError, match="devices must"):
        darcy.steady(Grid(4), 1.0, [Dirichlet(0.0)], devices=2)
