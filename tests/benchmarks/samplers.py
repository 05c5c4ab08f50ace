"""Least effective draws a second, beside rstanarm, JAGS and plain NumPyro NUTS. It takes several minutes.

Run: python tests/benchmarks/samplers.py HEART.csv     (the South African heart data: chd, sbp, tobacco, ldl, age)

Every sampler is judged by the least bulk or tail ESS of the linear predictor at 40 rows, over its whole time, warm-up
included. The peers run one chain on one core, and so does ours, which is pinned to one. Peers' λ are not judged.
"""

import os
import subprocess
import sys
import time

import numpy as np
import pandas as pd
from harness import in_r, show
from samples import FOUR, sample

import bayes_smooth as bs
from bayes_smooth.posterior.sampling.diagnostics import health
from bayes_smooth.results.quantity import PREDICTION

ROWS, WARM_UP, DRAWS = 40, 500, 1000


def formula(names):
    return "y ~ " + " + ".join(f"s({name}, k=20)" for name in names)


def least_ess(eta, chains):
    found = health(eta.T.reshape(ROWS, chains, -1))
    return min(found.bulk.min(), found.tail.min())


def ours(data, names, family, seed, backend="auto"):
    start = time.perf_counter()
    fit = bs.fit(formula(names), data, family, "mcmc", seed=seed, backend=backend)
    elapsed = time.perf_counter() - start
    eta = fit.smoother.draws(fit.schema.read({name: data[name][:ROWS] for name in names}), PREDICTION)
    return min(least_ess(eta, 4), fit.smoother.sampling.curve_ess, fit.smoother.sampling.lam_ess) / elapsed


def in_jags_or_stan(data, names, family):
    scripts = {
        "rstanarm": f"""m <- rstanarm::stan_gamm4({formula(names)}, data = d, family = {family}, chains = 1,
                warmup = {WARM_UP}, iter = {WARM_UP + DRAWS}, refresh = 0, seed = 1)
            took <- proc.time()[[3]] - start; eta <- rstanarm::posterior_linpred(m)[, 1:{ROWS}]""",
        "JAGS": f"""j <- jagam({formula(names)}, data = d, family = {family}, file = 'model.jags')
            m <- rjags::jags.model('model.jags', j$jags.data, j$jags.ini, n.adapt = {WARM_UP}, quiet = TRUE)
            b <- rjags::jags.samples(m, 'b', {DRAWS}, progress.bar = 'none')$b[, , 1]
            took <- proc.time()[[3]] - start; eta <- t(j$pregam$X[1:{ROWS}, ] %*% b)""",
    }
    load = "loadNamespace('rstanarm'); rjags::load.module('glm'); start <- proc.time()[[3]]"
    for name, script in scripts.items():
        took, *eta = in_r(f"{load}\n{script}\ncat('\\n', took, t(eta), '\\n')", data)
        yield name, least_ess(np.reshape(eta, (DRAWS, ROWS)), 1) / took


def in_numpyro(data, names, family):
    """Non-centred, as the textbooks advise. The first run compiles, and the second is warm."""
    import jax
    import numpyro
    from numpyro import distributions as dist

    components = {name: bs.Component(data[name], k=20) for name in names}

    def model():
        eta = numpyro.sample("intercept", dist.Normal(0, 10)) + sum(
            one.sample(name, data[name]) for name, one in components.items()
        )
        numpyro.deterministic("eta", eta[:ROWS])
        law = (
            dist.Bernoulli(logits=eta)
            if family == "binomial"
            else dist.Normal(eta, numpyro.sample("sigma", dist.HalfNormal(5)))
        )
        numpyro.sample("y", law, obs=data["y"])

    with jax.enable_x64(True):
        mcmc = numpyro.infer.MCMC(numpyro.infer.NUTS(model), num_warmup=WARM_UP, num_samples=DRAWS, progress_bar=False)
        run = jax.jit(lambda key: (mcmc.run(key), mcmc.get_samples()["eta"])[1])
        start = time.perf_counter()
        compiled = run.lower(jax.random.key(0)).compile()
        compiling = time.perf_counter() - start
        ess = least_ess(np.asarray(compiled(jax.random.key(0))), 1)
        total = time.perf_counter() - start
    return ess / (total - compiling), ess / total


def heart(path):
    table = pd.read_csv(path)
    return {name: table[name].to_numpy(float) for name in ("sbp", "tobacco", "ldl", "age")} | {
        "y": table.chd.to_numpy(float)
    }


def race(job, data, family, cold=()):
    names = [name for name in data if name != "y"]
    backends = {"warm": "auto"} if cold else {"warm": "auto", "warm, on JAX": "jax"}
    warm = {name: [ours(data, names, family, seed, one) for seed in range(6)][1:] for name, one in backends.items()}
    peers, (numpyro_warm, numpyro_cold) = dict(in_jags_or_stan(data, names, family)), in_numpyro(data, names, family)
    rows = [(f"{job}, {name}", np.median(rates), numpyro_warm) for name, rates in warm.items()]
    rows += [(f"{job}, cold", np.median(cold), numpyro_cold)] if cold else []
    for name, own, numpyro in rows:
        yield {"job": name, "ours": own, **peers, "NumPyro": numpyro, "times": own / max(*peers.values(), numpyro)}


if __name__ == "__main__":
    if len(sys.argv) > 2:
        print(ours(heart(sys.argv[1]), list(heart(sys.argv[1]))[:4], "binomial", int(sys.argv[2])))
        sys.exit()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    # Each of these starts a new Python, so its time includes importing JAX and compiling.
    cold = [float(subprocess.check_output([sys.executable, __file__, sys.argv[1], str(seed)])) for seed in range(5)]
    show(list(race("heart", heart(sys.argv[1]), "binomial", cold)))
    columns = sample(5000)[0]
    show(
        list(race("Gaussian, n = 5,000", {name: columns[name] for name in FOUR} | {"y": columns["y_four"]}, "gaussian"))
    )
