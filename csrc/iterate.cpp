#include "iterate.hpp"

#include <cmath>
#include <limits>

namespace hpcuq {
namespace {

constexpr int depth = 12;           // past iterates that are mixed
constexpr int max_iterations = 100;
constexpr int patience = 8;         // iterations allowed for halving the residual
constexpr int max_halvings = 6;
constexpr double max_growth = 2;    // of the residual in one step
constexpr double rounding = 1e-14;
constexpr double infinity = std::numeric_limits<double>::infinity();

using Vector = std::vector<double>;

double dot(const double* a, const double* b, std::size_t n) {
    double part[8] = {};
    std::size_t i = 0;
    for (; i + 8 <= n; i += 8)
        for (int l = 0; l < 8; ++l) part[l] += a[i + l] * b[i + l];
    for (; i < n; ++i) part[0] += a[i] * b[i];
    return ((part[0] + part[1]) + (part[2] + part[3])) + ((part[4] + part[5]) + (part[6] + part[7]));
}

// Forces and volume errors have different units, so their products are kept apart.
struct Product {
    double force, volume;

    double over(const Product& scale) const { return force / scale.force + volume / scale.volume; }
};

Product product(const Vector& a, const Vector& b, std::size_t n) {
    return {dot(a.data(), b.data(), n), dot(a.data() + n, b.data() + n, a.size() - n)};
}

struct Evaluation {
    Product norm, scale;
    bool wrote = false;  // the outputs

    double error(const Product& against) const {
        const double squared = norm.over(against);
        return std::isfinite(squared) ? std::sqrt(squared) : infinity;
    }
};

Evaluation evaluate(const Problem& problem, const Vector& state, Vector& residual,
                    const Sink* outputs = nullptr) {
    const Model& model = *problem.model;
    Sink sink = outputs ? *outputs : Sink{};
    sink.residual = residual.data();
    problem.assemble(state.data(), sink);
    if (sink.inverted) return {{infinity, infinity}, {1, 1}};
    if (outputs) std::copy(residual.begin(), residual.end(), outputs->residual);
    for (Index i : model.fixed) residual[i] = 0;
    return {product(residual, residual, model.displacements()),
            {sink.force_squared + 1e-200, std::max(sink.strain_squared, 1e-10 * model.body.elements)},
            outputs != nullptr};
}

// Mixes the last corrected iterates so that the same mixture of their residuals is least.
class Anderson {
public:
    explicit Anderson(std::size_t displacements) : n_(displacements) {}

    void forget() { added_ = 0; }

    void add(const Vector& residual, const Vector& state, const Vector& step) {
        const int slot = added_++ % depth;
        residual_[slot] = residual;
        corrected_[slot].resize(state.size());
        for (std::size_t i = 0; i < state.size(); ++i) corrected_[slot][i] = state[i] + step[i];
        for (int j = 0; j < count(); ++j)
            gram_[slot][j] = gram_[j][slot] = product(residual, residual_[j], n_);
    }

    // Written as a change to the newest iterate, so that prescribed values stay exact.
    void mix(const Product& scale, Vector& state) const {
        double weight[depth];
        weights(scale, weight);
        const Vector& newest = corrected_[(added_ - 1) % depth];
        state = newest;
        for (int j = 0; j < count(); ++j)
            for (std::size_t i = 0; i < state.size(); ++i)
                state[i] += weight[j] * (corrected_[j][i] - newest[i]);
    }

private:
    int count() const { return std::min(added_, depth); }

    // Solves G w = 1 for the slightly regularised Gram matrix, and scales w to sum to 1.
    void weights(const Product& scale, double* w) const {
        const int m = count();
        double G[depth][depth], total = 0;
        for (int i = 0; i < m; ++i) {
            for (int j = 0; j < m; ++j) G[i][j] = gram_[i][j].over(scale) * (i == j ? 1 + 1e-10 : 1);
            w[i] = 1;
        }
        for (int k = 0; k < m; ++k)
            for (int i = k + 1; i < m; ++i) {
                const double multiple = G[i][k] / G[k][k];
                for (int j = k; j < m; ++j) G[i][j] -= multiple * G[k][j];
                w[i] -= multiple * w[k];
            }
        for (int i = m - 1; i >= 0; --i) {
            for (int j = i + 1; j < m; ++j) w[i] -= G[i][j] * w[j];
            total += w[i] /= G[i][i];
        }
        for (int i = 0; i < m; ++i) w[i] /= total;
    }

    std::size_t n_;
    int added_ = 0;
    Vector residual_[depth], corrected_[depth];
    Product gram_[depth][depth];
};

}  // namespace

Outcome iterate(const Problem& problem, const Preconditioner& preconditioner, double* best,
                double tolerance, double length, const Sink& outputs) {
    const Model& model = *problem.model;
    const std::size_t n = model.displacements(), size = model.size();
    Vector state(best, best + size), trial(size), residual(size), step(size);
    Anderson anderson(n);

    Evaluation now = evaluate(problem, state, residual);
    const Evaluation first = now;
    Evaluation least = now, milestone = now;
    Outcome outcome{false, 1, infinity};
    if (now.error(now.scale) == infinity) return outcome;

    for (int k = 0, waited = 0;; ++k) {
        const double error = now.error(now.scale);
        if ((outcome.converged = error <= tolerance)) break;
        if (k == max_iterations || waited++ == patience) break;

        preconditioner.correct(model, residual.data(), step.data());
        // An unloaded body has no forces to be relative to.
        outcome.converged = dot(step.data(), step.data(), n) <= n * std::pow(rounding * length, 2) &&
                            now.norm.volume <= model.body.elements * rounding * rounding;
        if (outcome.converged) break;
        anderson.add(residual, state, step);
        anderson.mix(now.scale, trial);

        // A step that may well be the last writes the outputs, which saves a pass over the mesh.
        Evaluation next = evaluate(problem, trial, residual, error < 25 * tolerance ? &outputs : nullptr);
        ++outcome.evaluations;
        int halvings = 0;
        for (; next.error(now.scale) > max_growth * error && halvings < max_halvings; ++halvings) {
            for (std::size_t i = 0; i < size; ++i) trial[i] = 0.5 * (trial[i] + state[i]);
            next = evaluate(problem, trial, residual);
            ++outcome.evaluations;
        }
        if (next.error(now.scale) > max_growth * error) break;
        if (halvings) anderson.forget();

        state.swap(trial);
        now = next;
        if (now.error(now.scale) < least.error(now.scale)) {
            least = now;
            std::copy(state.begin(), state.end(), best);
        }
        if (now.error(now.scale) < 0.5 * milestone.error(now.scale)) milestone = now, waited = 0;
    }
    if (outcome.converged && !now.wrote) evaluate(problem, state, residual, &outputs);
    if (outcome.converged) std::copy(state.begin(), state.end(), best);
    outcome.reduction = outcome.converged ? 0 : least.error(least.scale) / first.error(least.scale);
    return outcome;
}

}  // namespace hpcuq
