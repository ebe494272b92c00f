import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsolvers import InputError
from jaxsolvers.indexing._halos import Slabs
from tests.indexing.compiled import needs_eight_devices, quick_jit


@needs_eight_devices
@pytest.mark.parametrize(
    ("count", "size", "mode"), [(1, 5, "wrap"), (2, 8, "reflect"), (3, 11, "wrap"), (8, 25, "reflect"), (8, 7, "wrap")]
)
def test_a_stencil_on_slabs_is_the_stencil_on_the_whole(count, size, mode):
    slabs = Slabs.of(jax.devices()[:count], size, least=3, periodic=mode == "wrap")
    field, weights = np.random.default_rng(size).normal(size=(2, 3, size))
    margins = (0, 0), (2, 2)

    def stencil(wide):
        return wide[:, :-4] + 2 * wide[:, 1:-3] + 3 * wide[:, 3:-1] + 5 * wide[:, 4:]

    def on_slab(x):
        return stencil(slabs.exchange(x, 2, 1, ends=lambda edge: jnp.pad(edge, margins, mode)))

    @quick_jit
    def forward_and_back(x):
        run = slabs.map(on_slab, slabs.spec(1), slabs.spec(1))
        result, back = jax.vjp(lambda x: slabs.join(run(slabs.split(x, 1)), 1), x)
        return result, back(weights)[0]

    result, pulled = forward_and_back(field)
    np.testing.assert_allclose(result, stencil(np.pad(field, margins, mode)), atol=1e-13)
    np.testing.assert_allclose(np.vdot(pulled, field), np.vdot(weights, result))


@pytest.mark.parametrize("devices", [[], 2, ["cpu"], jax.devices()[:1] * 2])
def test_bad_devices_are_refused(devices):
    with pytest.raises(InputError, match="devices must"):
        Slabs.of(devices, 10)
