// energy = mu/2 (I1 - 3)
#pragma once

#include "law.hpp"

namespace hpcuq::HPCUQ_ISA {

struct NeoHookean {
    static constexpr const char* name = "neo-hookean";
    enum { bulk, mu };

    template <Need need>
    static void add(const Symmetric& C, const Pack* p, const double*, Response& out) {
        for (int v = 0; v < 3; ++v) out.stress[v] += p[mu];
        if constexpr (need >= Need::energy) out.energy += 0.5 * p[mu] * (C[0] + C[1] + C[2] - 3);
    }
};

}  // namespace hpcuq::HPCUQ_ISA
