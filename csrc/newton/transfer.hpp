// Lets the tangent K of one body serve a sample's body, whose nodes lie elsewhere.
//
// T carries a motion to the sample, and the diagonal S makes up for its stiffness from place to place.
// But S would strain the all but rigid motions of a slender part. So it spares K's softest modes P,
// for which P' K P = 1, and the sample's inverse is near T (S (inverse(K) - P P') S + P P') T'.
// hpcuq/fem/transfer.py chooses all three.
#pragma once

#include <algorithm>

#include "newton/tangent.hpp"

namespace hpcuq {

struct Transfer {
    long each = 0;          // sources of a node; 0 if there is no transfer
    const Index* sources;   // of T: (node, each)
    const double* weights;  // (node, each)
    const double* scales;   // of the elements' own unknowns
    const double* local;    // S

    // Before the tangent's correction: to := S T' from.
    Works forces(const Tangent& tangent, const double* from, double* to) const {
        const Layout& layout = tangent.layout();
        std::fill_n(to, layout.nodal, 0.0);
        for (std::size_t node = 0; node < layout.nodal / 3; ++node)
            for (std::size_t k = each * node; k < each * (node + 1); ++k)
                for (int i = 0; i < 3; ++i) to[3L * sources[k] + i] += weights[k] * from[3 * node + i];
        scale(layout, from, to);
        Works works;
        kernels().scale_forces(tangent.softest(), local, long(layout.moving), to, works);
        return works;
    }

    // After it. This overwrites `from` too.
    void motion(const Tangent& tangent, const Works& works, double* from, double* to) const {
        const Layout& layout = tangent.layout();
        kernels().scale_step(tangent.softest(), local, long(layout.size), works, from);
        for (std::size_t node = 0; node < layout.nodal / 3; ++node) {
            double sum[3] = {};
            for (std::size_t k = each * node; k < each * (node + 1); ++k)
                for (int i = 0; i < 3; ++i) sum[i] += weights[k] * from[3L * sources[k] + i];
            std::copy_n(sum, 3, to + 3 * node);
        }
        scale(layout, from, to);
        for (Index i : layout.fixed) to[i] = 0;
    }

    // As the tangent's own, for sides with no shift.
    void correct(const Tangent& tangent, std::vector<Tangent::Side> sides) const {
        std::vector<Works> works;
        Vector scratch(tangent.layout().size);
        for (Tangent::Side& side : sides) {
            std::copy_n(side.residual, scratch.size(), scratch.begin());
            for (Index i : tangent.layout().fixed) scratch[i] = 0;
            works.push_back(forces(tangent, scratch.data(), side.step));
            side.residual = side.step;
        }
        tangent.correct(sides);
        for (std::size_t k = 0; k < sides.size(); ++k) {
            std::copy_n(sides[k].step, scratch.size(), scratch.begin());
            motion(tangent, works[k], scratch.data(), sides[k].step);
        }
    }

    void scale(const Layout& layout, const double* from, double* to) const {
        for (std::size_t i = layout.nodal; i < layout.size; ++i) to[i] = scales[i - layout.nodal] * from[i];
    }
};

}  // namespace hpcuq
