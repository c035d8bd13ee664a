// Energies of one fibre at squared stretch I. Both carry tension only.
#pragma once

#include "law.hpp"

namespace hpcuq::HPCUQ_ISA {

// k1/(2 k2) (exp(k2 (I - 1)^2) - 1)
struct Collagen {
    Pack k1, k2;

    Scalar operator()(Pack I) const {
        const Pack e = max(I - 1, Pack{}), q = k2 * e * e, growth = exp(q);
        return {0.5 * k1 / k2 * (growth - 1), k1 * e * growth,
                I > 1 ? k1 * (1 + 2 * q) * growth : Pack{}};
    }
};

// c1/c2 (I^(c2/2) - 1) - c1/2 ln I
struct Elastin {
    Pack c1, c2;

    Scalar operator()(Pack stretch) const {
        const Pack I = max(stretch, splat(1)), ln = log(I), power = exp(0.5 * c2 * ln);
        const Pack scale = 0.5 * c1 / I;
        return {c1 / c2 * (power - 1) - 0.5 * c1 * ln, scale * (power - 1),
                stretch > 1 ? scale / I * ((0.5 * c2 - 1) * power + 1) : Pack{}};
    }
};

}  // namespace hpcuq::HPCUQ_ISA
