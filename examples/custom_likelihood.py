"""A smooth inside your own NumPyro model: an assay that cannot read below its detection limit.

    python examples/custom_likelihood.py

The data are simulated. A reading at the limit says only that the value was at or below it, which no family of
`bayes_smooth` expresses. Taking such readings at face value flattens the trough.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions as dist
from numpyro.infer import MCMC, NUTS, Predictive

import bayes_smooth as bs

LIMIT = -0.5
rng = np.random.default_rng(0)
hours = rng.uniform(0, 24, 150)
reading = np.maximum(np.cos(hours * np.pi / 12) + rng.normal(0, 0.3, 150), LIMIT)
rhythm = bs.Component(hours, basis="cyclic", period=(0, 24), k=10)


def model(at, observed=None):
    mean = numpyro.deterministic("mean", numpyro.sample("level", dist.Normal(0, 2)) + rhythm.sample("rhythm", at))
    noise = numpyro.sample("noise", dist.HalfNormal(1))
    if observed is not None:
        below = jax.scipy.stats.norm.logcdf(LIMIT, mean, noise)
        numpyro.factor("reading", jnp.where(observed > LIMIT, dist.Normal(mean, noise).log_prob(observed), below))


@jax.jit  # Compiling the whole run at once is quicker than compiling its steps one by one.
def draws_at_noon(key):
    mcmc = MCMC(NUTS(model, target_accept_prob=0.95), num_warmup=250, num_samples=400, progress_bar=False)
    mcmc.run(key, hours, reading)
    draws = {name: values for name, values in mcmc.get_samples().items() if name not in ("mean", "rhythm")}
    return Predictive(model, draws)(key, np.array([12.0]))["mean"]


if __name__ == "__main__":
    noon = np.asarray(draws_at_noon(jax.random.key(0)))
    naive = bs.smooth(hours, reading, basis="cyclic", period=(0, 24)).predict([12.0]).iloc[0]
    print("The true mean at noon is -1.")
    print("Allowing for the limit: {:.2f} to {:.2f}".format(*np.quantile(noon, [0.025, 0.975])))
    print(f"At face value:          {naive.lower:.2f} to {naive.upper:.2f}")
