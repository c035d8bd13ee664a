// Scalar diffusion with the flux k exp(b u) grad u. The material's table holds the shape functions.
#pragma once

#include "element.hpp"

namespace hpcuq::HPCUQ_ISA {

template <int A, int Q>
void add_diffusing(const Body& body, const Block& block, const Material& material,
                   const double* state, Sink& sink) {
    enum { conductivity, nonlinearity };
    Pack parameter[max_parameters];
    constant_parameters(material, parameter);
    for (Index first = 0; first < block.count; first += W) {
        const Group<A> group(body, block, first);
        Pack u[A][1], force[A][1] = {}, K[A][A][1][1] = {};
        gather(group, state, u);
        for (int q = 0; q < Q; ++q) {
            const Point<A, Q> at(block, group, first, q);
            gather_parameters(material, at.number, parameter);
            const double* shape = material.table + A * q;
            Pack value{}, slope[1][3];
            for (int a = 0; a < A; ++a) value += shape[a] * u[a][0];
            gradient(u, at.dN, slope);
            const Pack weight = at.weight * parameter[conductivity] * exp(parameter[nonlinearity] * value);
            add_divergence(slope, at.dN, weight, force);
            for (int a = 0; a < A; ++a) {
                const Pack drift = parameter[nonlinearity] * dot(at.dN[a], slope[0]);
                for (int b = 0; b < A; ++b)
                    K[a][b][0][0] += weight * (dot(at.dN[a], at.dN[b]) + drift * shape[b]);
            }
        }
        scatter(group, force, sink);
        scatter(group, body.slots, K, sink.tangent);
    }
}

inline void add_diffusion(const Body& body, const Block& block, const Material& material,
                          const double* state, Sink& sink) {
    (body.nodes_per_element == 8 ? add_diffusing<8, 8> : add_diffusing<10, 4>)(body, block, material,
                                                                               state, sink);
}

}  // namespace hpcuq::HPCUQ_ISA
