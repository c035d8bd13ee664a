// Ground substance, two dispersed collagen families and degradable elastin.
//
// Each density is integrated over a band 0 <= cos(Theta) <= top of the hemisphere, by Gauss points
// in cos(Theta) and equal steps in Phi. Degradation lowers the top of elastin's band.
#pragma once

#include "fibres.hpp"
#include "neo_hookean.hpp"

namespace hpcuq::HPCUQ_ISA {

// Stored as: rings, azimuths, nodes and weights on [0, 1], cosines, sines.
struct BandRule {
    int rings, azimuths;
    const double *node, *weight, *cos, *sin, *end;

    explicit BandRule(const double* table)
        : rings(int(table[0])), azimuths(int(table[1])), node(table + 2), weight(node + rings),
          cos(weight + rings), sin(cos + azimuths), end(sin + azimuths) {}
};

// Adds the integral of fibre(I4) * exp(peak + polar cos^2(Theta)) * around(k) over the band.
// `around` is called once for each azimuth, and only if some fibre may be taut.
template <Need need, class Fibre, class Around>
inline void add_band(const Symmetric& C, const BandRule& rule, Pack top, Pack peak, Pack polar,
                     Fibre fibre, Around around, Response& out) {
    const Pack mean = 0.5 * (C[0] + C[1]), half = 0.5 * (C[0] - C[1]);
    const Pack most_in_plane = mean + sqrt(half * half + C[3] * C[3]);
    const Pack most_shear = sqrt(C[4] * C[4] + C[5] * C[5]);
    Pack in_plane[max_azimuths], shear[max_azimuths], density[max_azimuths];
    bool ready = false;

    for (int ring = 0; ring < rule.rings; ++ring) {
        const Pack c = top * rule.node[ring], cc = c * c, ss = 1 - cc, sc = sqrt(ss) * c;
        const Pack radial = cc * C[2];
        if (!any(ss * most_in_plane + 2 * sc * most_shear + radial > 1)) continue;
        for (int k = 0; !ready && k < rule.azimuths; ++k) {
            const double x = rule.cos[k], y = rule.sin[k];
            in_plane[k] = x * x * C[0] + y * y * C[1] + 2 * x * y * C[3];
            shear[k] = 2 * (x * C[5] + y * C[4]);
            density[k] = around(k);
        }
        ready = true;

        const Pack weight = top * (rule.weight[ring] / rule.azimuths) * exp(peak + polar * cc);
        for (int k = 0; k < rule.azimuths; ++k) {
            const double x = rule.cos[k], y = rule.sin[k];
            const Symmetric M = {ss * (x * x), ss * (y * y), cc, ss * (x * y), sc * y, sc * x};
            const Pack I4 = ss * in_plane[k] + sc * shear[k] + radial;
            add_invariant<need>(fibre(I4), weight * density[k], M, out);
        }
    }
}

struct AorticWall {
    static constexpr const char* name = "aortic-wall";
    // Each peak is minus the logarithm of its density's normalising constant.
    enum {
        bulk, mu,
        k1, k2, in_plane, cos_2angle, sin_2angle, collagen_top, collagen_peak, collagen_polar,
        c1, c2, elastin_top, elastin_peak, elastin_polar
    };

    template <Need need>
    static void add(const Symmetric& C, const Pack* p, const double* table, Response& out) {
        NeoHookean::add<need>(C, p, table, out);

        const BandRule collagen(table), elastin(collagen.end);
        const auto both_families = [&](int k) {
            const double x = collagen.cos[k], y = collagen.sin[k];
            const Pack even = p[cos_2angle] * (x * x - y * y) - 1, odd = p[sin_2angle] * (2 * x * y);
            return exp(p[in_plane] * (even + odd)) + exp(p[in_plane] * (even - odd));
        };
        add_band<need>(C, collagen, p[collagen_top], p[collagen_peak], p[collagen_polar],
                       Collagen{p[k1], p[k2]}, both_families, out);
        add_band<need>(C, elastin, p[elastin_top], p[elastin_peak], p[elastin_polar],
                       Elastin{p[c1], p[c2]}, [](int) { return splat(1); }, out);
    }
};

}  // namespace hpcuq::HPCUQ_ISA
