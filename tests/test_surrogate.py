import numpy as np
import pytest
import torch

from hpcuq.parallel import World
from hpcuq.surrogate import Settings, Training, stein_direction, team_of
from hpcuq.surrogate.dense_ed import dense_ed
from hpcuq.surrogate.ensemble import Ensemble
from hpcuq.surrogate.layers import Layers


def test_svgd_finds_a_gaussians_mean_and_covariance():
    mean, covariance = torch.tensor([1.0, -2]), torch.tensor([[1.0, 0.6], [0.6, 2]])
    particles = 0.1 * torch.randn(200, 2, generator=torch.Generator().manual_seed(0))
    for _ in range(1500):
        particles += 0.5 * stein_direction(particles, (mean - particles) @ covariance.inverse())
    torch.testing.assert_close(particles.mean(0), mean, atol=0.03, rtol=0)
    torch.testing.assert_close(particles.T.cov(), covariance, atol=0.15, rtol=0)


def test_dense_ed_has_the_thesis_size():
    *weights, _ = Ensemble(dense_ed, np.arange(400).reshape(1, 20, 20), 1, 1).initial(1, 0)
    assert sum(w.numel() for w in weights) == 3500


@pytest.mark.parametrize("shape", [(1, 2, 2), (2, 7, 10), (3, 6, 5)])
def test_grouped_particles_equal_single_ones_on_any_grid(shape):
    sites = np.random.default_rng(0).permutation(np.prod(shape)).reshape(shape)
    ensemble, x = Ensemble(dense_ed, sites, 2, 2), torch.randn(9, sites.size, 2).double()
    images, weights = ensemble.images(x), [w.double() for w in ensemble.initial(3, 0)]
    assert torch.equal(ensemble.points(images.unflatten(3, (-1, 2))), x)
    together = ensemble.run(Layers(3, weights), images)
    assert together.shape == (9, *shape[1:], 3, shape[0], 2)
    for i in range(3):
        alone = ensemble.run(Layers(1, [w[i : i + 1] for w in weights]), images)
        torch.testing.assert_close(together[:, :, :, i], alone[:, :, :, 0])


def noisy_problem(count=256):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(count, 1, 1)).repeat(16, axis=1)
    y = 5 + x * [1, 10] + rng.normal(size=(count, 16, 2)) * [0.5, 3]
    return x.astype("f4"), y.astype("f4"), np.arange(16).reshape(1, 4, 4)


@pytest.mark.parametrize("likelihood", ["gaussian", "huber"])
def test_scores_are_the_gradient_of_the_log_posterior(likelihood):
    with team_of(World()) as team:
        t = Training(*noisy_problem(32), Settings("dense-ed", 2, likelihood=likelihood), team)
    t.particles[:, -2:] = torch.tensor([[0.3, 1.0], [-0.5, 2.0]])
    theta = t.particles.clone().requires_grad_()
    *weights, log_beta = theta.split(t.model.sizes, dim=1)
    r = (t.ensemble.run(Layers(2, weights), t.x[:8]) - t.y[:8]) * (log_beta / 2).exp()[:, None]
    loss = torch.where((r.abs() > 1) & (likelihood == "huber"), r.abs() - 0.5, r * r / 2)
    prior = torch.distributions.StudentT(2, 0, 0.05**0.5).log_prob(theta[:, :-2]).sum()
    prior += (torch.distributions.Gamma(2, 2e-6).log_prob(log_beta.exp()) + log_beta).sum()
    (prior + 4 * (log_beta[:, None] / 2 - loss).sum()).backward()
    torch.testing.assert_close(
        t._scores(t.particles, t.x[:8], t.y[:8]), theta.grad, atol=2e-3, rtol=1e-3
    )


def test_the_noise_of_each_output_is_learned():
    x, y, sites = noisy_problem()
    with team_of(World()) as team:
        training = Training(x, y, sites, Settings("dense-ed", 2, epochs=100, batch=128), team)
        while training.step < training.steps:
            training.advance()
        prediction = training.surrogate().predict(x, team)
    np.testing.assert_allclose(np.median(prediction.std, axis=(0, 1)), [0.5, 3], rtol=0.15)


def test_training_does_not_depend_on_threads():
    results = []
    for threads in (1, 3):
        with team_of(World(threads)) as team:
            training = Training(*noisy_problem(64), Settings("dense-ed", 9), team)
            for _ in range(4):
                training.advance()
            results.append(training.particles.cpu())
    assert torch.equal(*results)
