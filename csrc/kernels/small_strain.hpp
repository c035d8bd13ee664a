// Small-strain solid whose volume change is averaged over each element (B-bar), so it does not lock.
#pragma once

#include "../laws/j2.hpp"
#include "element.hpp"

namespace hpcuq::HPCUQ_ISA {

template <int A, int Q>
void add_yielding(const Body& body, const Block& block, const Material& material,
                  const double* state, Sink& sink) {
    Pack parameter[max_parameters];
    constant_parameters(material, parameter);
    for (Index first = 0; first < block.count; first += W) {
        const Group<A> group(body, block, first);
        Pack u[A][3], force[A][3] = {}, dilation[A][3] = {}, K[A][A][3][3] = {}, volume{}, bulk{};
        gather(group, state, u);
        for (int q = 0; q < Q; ++q) {
            const Point<A, Q> at(block, group, first, q);
            gather_parameters(material, at.number, parameter);
            Pack history[history_size] = {};
            for (int l = 0; l < W; ++l)
                for (int h = 0; h < history_size; ++h)
                    history[h][l] = sink.history[long(history_size) * at.number[l] + h];
            Tensor slope;
            gradient(u, at.dN, slope);
            const J2 law(slope, parameter, history);
            add_divergence(law.stress, at.dN, at.weight, force);
            add_stiffness(law.tangent, at.dN, at.weight, K);
            for (int n = 0; n < 3 * A; ++n) dilation[n / 3][n % 3] += at.weight * at.dN[n / 3][n % 3];
            volume += at.weight;
            bulk += at.weight * parameter[J2::bulk];
            for (int l = 0; l < group.used; ++l) {
                for (int h = 0; h < history_size; ++h)
                    sink.next_history[long(history_size) * at.number[l] + h] = history[h][l];
                for (int v = 0; v < 6; ++v)
                    sink.stress[6L * at.number[l] + v] = law.stress[row_of[v]][column_of[v]][l];
            }
        }

        const Pack stiffness = bulk / (volume * volume);
        Pack pressure{};
        for (int a = 0; a < A; ++a) pressure += stiffness * dot(dilation[a], u[a]);
        for (int n = 0; n < 3 * A; ++n) force[n / 3][n % 3] += pressure * dilation[n / 3][n % 3];
        add_outer(dilation, stiffness, K);
        for (int l = 0; l < group.used; ++l)
            for (int q = 0; q < Q; ++q)
                for (int v = 0; v < 3; ++v) sink.stress[6L * (Q * group.element[l] + q) + v] += pressure[l];
        scatter(group, force, sink);
        scatter(group, body.slots, K, sink.tangent);
    }
}

inline void add_small_strain(const Body& body, const Block& block, const Material& material,
                             const double* state, Sink& sink) {
    (body.nodes_per_element == 8 ? add_yielding<8, 8> : add_yielding<10, 4>)(body, block, material,
                                                                             state, sink);
}

}  // namespace hpcuq::HPCUQ_ISA
