// Anderson's acceleration.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <vector>

namespace hpcuq {

using Vector = std::vector<double>;

template <class T>
double dot(const T* a, const T* b, std::size_t n) {
    double part[8] = {};
    std::size_t i = 0;
    for (; i + 8 <= n; i += 8)
        for (int l = 0; l < 8; ++l) part[l] += double(a[i + l]) * b[i + l];
    for (; i < n; ++i) part[0] += double(a[i]) * b[i];
    return ((part[0] + part[1]) + (part[2] + part[3])) + ((part[4] + part[5]) + (part[6] + part[7]));
}

// Forces and volume errors have different units, so their products are kept apart.
struct Product {
    double force, volume;

    double over(const Product& scale) const { return force / scale.force + volume / scale.volume; }
};

template <class T>
Product product(const T* a, const T* b, std::size_t n, std::size_t size) {
    return {dot(a, b, n), dot(a + n, b + n, size - n)};
}

// Mixes the last corrected iterates so that the same mixture of their residuals is least.
//
// The past is held in single precision: residuals relative to their scale, and iterates as the
// differences between neighbours, whose rounding falls as the iteration converges.
class Anderson {
public:
    Anderson(std::size_t displacements, std::size_t size) : n_(displacements), size_(size), newest_(size) {}

    void forget() { added_ = 0; }

    void add(const Vector& residual, const Product& scale, const Vector& state, const Vector& step) {
        if (added_) {
            float* change = room(change_[(added_ - 1) % depth]);
            for (std::size_t i = 0; i < size_; ++i) change[i] = float(newest_[i] - (state[i] + step[i]));
        }
        for (std::size_t i = 0; i < size_; ++i) newest_[i] = state[i] + step[i];

        const int slot = added_++ % depth;
        const Product unit = unit_[slot] = {std::sqrt(scale.force), std::sqrt(scale.volume)};
        const double per_force = 1 / unit.force, per_volume = 1 / unit.volume;
        float* own = room(residual_[slot]);
        for (std::size_t i = 0; i < n_; ++i) own[i] = float(per_force * residual[i]);
        for (std::size_t i = n_; i < size_; ++i) own[i] = float(per_volume * residual[i]);
        for (int j = 0; j < count(); ++j) {
            const Product plain = product(own, residual_[j].get(), n_, size_);
            gram_[slot][j] = gram_[j][slot] = {plain.force * unit.force * unit_[j].force,
                                               plain.volume * unit.volume * unit_[j].volume};
        }
    }

    // Written as a change to the newest iterate, so that prescribed values stay exact.
    void mix(const Product& scale, Vector& state) const {
        double weight[depth], older = 0;
        weights(scale, weight);
        const float* changes[depth];
        float shares[depth];
        int used = 0;
        for (int k = added_ - count(); k + 1 < added_; ++k, ++used)
            changes[used] = change_[k % depth].get(), shares[used] = float(older += weight[k % depth]);
        // In short stretches, so that memory delivers all the past side by side.
        for (std::size_t first = 0; first < size_; first += stretch) {
            float sum[stretch] = {};
            for (int k = 0; k < used; ++k) {
                for (std::size_t i = 0; i < stretch; i += 16) __builtin_prefetch(changes[k] + first + i + lead);
                for (std::size_t i = 0; i < stretch; ++i) sum[i] += shares[k] * changes[k][first + i];
            }
            for (std::size_t i = 0; i < std::min(stretch, size_ - first); ++i)
                state[first + i] = newest_[first + i] + sum[i];
        }
    }

private:
    using Past = std::unique_ptr<float[]>;
    static constexpr int depth = 12;                        // past iterates that are mixed
    static constexpr std::size_t stretch = 32, lead = 256;  // numbers that are summed at a time, and fetched ahead

    int count() const { return std::min(added_, depth); }

    float* room(Past& past) const {
        if (!past) past.reset(new float[size_ + stretch + lead]), std::fill_n(&past[size_], stretch, 0.f);
        return past.get();
    }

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

    std::size_t n_, size_;
    int added_ = 0;
    Vector newest_;
    Past residual_[depth], change_[depth];  // a change is its iterate less the next
    Product unit_[depth], gram_[depth][depth];
};

}  // namespace hpcuq
