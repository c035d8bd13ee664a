// The tangent of a problem at some state, and the corrections that it gives.
#pragma once

#include <cmath>
#include <stdexcept>

#include "linalg/factor.hpp"
#include "newton/anderson.hpp"
#include "newton/problem.hpp"

namespace hpcuq {

class Tangent {
public:
    // Adds to `residual` and `blocks`. The caller factorises the blocks, and hands that to `use`.
    Tangent(const Problem& problem, const double* state, double* residual, double* blocks)
        : layout_(problem.layout), stiffness_(layout_->nodal) {
        Residual sum{residual, 0, 0, false};
        for (const auto& term : problem.terms)
            if (Condensation* condensed = term->add_tangent(state, sum, blocks)) condensed_.emplace_back(condensed);
        read_free_rows(blocks);
    }

    const Layout& layout() const { return *layout_; }

    // The most by which it understates a bulk modulus.
    double softened() const {
        double most = 1;
        for (const auto& condensed : condensed_) most = std::max(most, condensed->softened());
        return most;
    }

    void use(std::unique_ptr<Factor> factor) {
        factor_ = std::move(factor);
        find_uniform_mode();
    }

    // (unknown, mode), for a Transfer.
    void keep_softest(const double* modes) { softest_.assign(modes, modes + layout_->size * soft_modes); }

    const float* softest() const {
        if (softest_.empty()) throw std::logic_error("the tangent's softest modes were not found");
        return softest_.data();
    }

    // So many right sides share one pass over the factor.
    static int lanes() { return 2 * kernels().width; }

    // step := -inverse(tangent) residual, where the fixed components change by `shift`, or by nothing.
    // The two may be one array.
    struct Side {
        const double* residual;
        double* step;
        const double* shift = nullptr;
    };

    // A step's bits do not depend on the other sides. A `rough` one is solved for in single precision.
    void correct(const std::vector<Side>& sides, bool rough = false) const {
        if (!factor_) throw std::logic_error("the tangent has no factor");
        for (std::size_t first = 0; first < sides.size(); first += lanes())
            correct_lanes(&sides[first], int(std::min<std::size_t>(lanes(), sides.size() - first)), rough);
    }

    void correct(const double* residual, double* step) const { correct(std::vector<Side>{{residual, step}}); }

    // Gives the fixed components new values, and lets the rest follow to first order. If they do
    // change, that step also removes `residual`, which may be null.
    void move_supports(const double* prescribed, const double* residual, double* state) const {
        const std::vector<Index>& fixed = layout_->fixed;
        std::vector<double> shift(fixed.size());
        for (std::size_t k = 0; k < fixed.size(); ++k) shift[k] = prescribed[k] - state[fixed[k]];
        if (std::all_of(shift.begin(), shift.end(), [](double x) { return x == 0; })) return;
        std::vector<double> none(layout_->size), step(layout_->size);
        correct(std::vector<Side>{{residual ? residual : none.data(), step.data(), shift.data()}});
        for (std::size_t i = 0; i < step.size(); ++i) state[i] += step[i];
        for (std::size_t k = 0; k < fixed.size(); ++k) state[fixed[k]] = prescribed[k];
    }

    // The norm of the forces that a relative error of 1 in each number of `state` would give.
    double sensitivity(const double* state) const {
        double squared = 0;
        for (std::size_t i = 0; i < stiffness_.size(); ++i) squared += std::pow(stiffness_[i] * state[i], 2);
        return std::sqrt(squared);
    }

private:
    struct Coupling {
        Index row, place;
        double value;
    };

    void correct_lanes(const Side* sides, int used, bool rough) const {
        const std::size_t size = layout_->size, count = used > lanes() / 2 ? lanes() : lanes() / 2;
        const std::vector<Index>& fixed = layout_->fixed;
        const Aligned<double> block(size * count);
        double* x = block.data();
        constexpr std::size_t stretch = 128;  // of x, which stays in the cache for all lanes
        for (std::size_t first = 0; first < size; first += stretch) {
            const std::size_t end = std::min(size, first + stretch);
            if (std::size_t(used) < count) std::fill(x + first * count, x + end * count, 0.0);
            for (int l = 0; l < used; ++l)
                for (std::size_t i = first; i < end; ++i) x[i * count + l] = -sides[l].residual[i];
        }
        for (int l = 0; l < used; ++l)
            if (const double* shift = sides[l].shift)
                for (const Coupling& c : coupling_) x[c.row * count + l] -= c.value * shift[c.place];
        for (const auto& condensed : condensed_) condensed->reduce(x, int(count));
        for (int l = 0; l < used; ++l)
            for (std::size_t k = 0; k < fixed.size(); ++k)
                x[fixed[k] * count + l] = sides[l].shift ? sides[l].shift[k] : 0;
        factor_->solve(x, int(count), used, rough);
        for (const auto& condensed : condensed_) condensed->recover(x, int(count));
        for (std::size_t first = 0; first < size; first += stretch)
            for (int l = 0; l < used; ++l)
                for (std::size_t i = first, end = std::min(size, first + stretch); i < end; ++i)
                    sides[l].step[i] = x[i * count + l];
        for (int l = 0; l < used && !surplus_.empty(); ++l) {
            const double pressure = dot(surplus_.data(), sides[l].step, size);
            for (std::size_t i = 0; i < size; ++i) sides[l].step[i] += pressure * uniform_[i];
        }
    }

    // In a confined body only the bulk modulus sets the mean pressure. So Sherman and Morrison's
    // formula takes the surplus compliance out again for a uniform pressure.
    void find_uniform_mode() {
        surplus_.clear();
        if (condensed_.empty()) return;
        const std::size_t size = layout_->size;
        Vector volumes(size), residual(size);
        double total = 0;
        for (const auto& condensed : condensed_) total += condensed->surplus(volumes.data(), residual.data());
        if (total == 0) return;
        uniform_.resize(size);
        correct(residual.data(), uniform_.data());
        const double left = total - dot(volumes.data(), uniform_.data(), size);
        for (double& volume : volumes) volume /= left;
        surplus_ = std::move(volumes);
    }

    void read_free_rows(const double* blocks) {
        const Layout& at = *layout_;
        const long n = at.components;
        const Index *place = at.place.data(), *neighbours = at.neighbours.data();
        double* stiffness = stiffness_.data();
        for (long node = 0; node + 1 < long(at.start.size()); ++node)
            for (long ij = 0, first = at.start[node], end = at.start[node + 1]; ij < n * n; ++ij) {
                const long row = n * node + ij / n, j = ij % n;
                if (place[row] >= 0) continue;
                for (long slot = first; slot < end; ++slot) {
                    const long column = n * neighbours[slot] + j;
                    const double value = blocks[n * n * slot + ij];
                    stiffness[column] += std::abs(value);
                    if (place[column] >= 0) coupling_.push_back({Index(row), place[column], value});
                }
            }
    }

    std::shared_ptr<const Layout> layout_;
    std::vector<double> stiffness_;   // by column, the sum of the free rows' magnitudes
    std::vector<Coupling> coupling_;  // the free rows' entries in fixed columns
    std::vector<std::unique_ptr<Condensation>> condensed_;
    std::unique_ptr<Factor> factor_;
    std::vector<float> softest_;
    Vector surplus_, uniform_;  // that formula's two vectors; empty if the compliance is exact
};

}  // namespace hpcuq
