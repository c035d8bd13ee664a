// Finite-strain solid with one pressure and one volume ratio for each element.
//
// The state holds the displacements and then the pressures. The volume ratio follows from
// p = U'(theta) with U = K/4 (theta^2 - 1 - 2 ln theta). Keeping p as an unknown makes the
// iteration's convergence independent of K.
#pragma once

#include "element.hpp"
#include "hyperelastic.hpp"

namespace hpcuq::HPCUQ_ISA {

// Rows: the deformed first material axis, the in-plane normal to it, and the deformed third's normal.
inline void convected_axes(const Tensor& F, const Tensor& cof, Tensor& e) {
    const Pack n0 = 1 / sqrt(F[0][0] * F[0][0] + F[1][0] * F[1][0] + F[2][0] * F[2][0]);
    const Pack n2 = 1 / sqrt(cof[0][2] * cof[0][2] + cof[1][2] * cof[1][2] + cof[2][2] * cof[2][2]);
    for (int i = 0; i < 3; ++i) e[0][i] = n0 * F[i][0], e[2][i] = n2 * cof[i][2];
    for (int i = 0; i < 3; ++i)
        e[1][i] = e[2][(i + 1) % 3] * e[0][(i + 2) % 3] - e[2][(i + 2) % 3] * e[0][(i + 1) % 3];
}

inline void write_outputs(const Tensor& F, const PointState& s, Pack volumetric_energy,
                          const Index (&point)[W], Sink& sink) {
    Symmetric stress, local = {}, strain;
    for (int v = 0; v < 6; ++v) {
        const Vector &p = s.piola[row_of[v]], &f = F[column_of[v]];
        stress[v] = (p[0] * f[0] + p[1] * f[1] + p[2] * f[2]) / s.J;
        strain[v] = 0.5 * (s.C[v] - (v < 3 ? 1.0 : 0.0));
    }
    Tensor e;
    convected_axes(F, s.cof, e);
    for (int v = 0; v < 6; ++v)
        for (int i = 0; i < 3; ++i)
            for (int j = 0; j < 3; ++j)
                local[v] += e[row_of[v]][i] * stress[voigt[i][j]] * e[column_of[v]][j];
    for (int l = 0; l < W; ++l) {
        for (int v = 0; v < 6; ++v) {
            sink.stress[6L * point[l] + v] = stress[v][l];
            sink.material_stress[6L * point[l] + v] = local[v][l];
            sink.strain[6L * point[l] + v] = strain[v][l];
        }
        sink.energy[point[l]] = s.energy[l] + volumetric_energy[l];
    }
}

template <int A, int Q, Need need>
void add_group(const Body& body, const Block& block, const Material& material, Index first,
               const double* state, Pack* parameter, Sink& sink) {
    const Group<A> group(body, block, first);
    const double* weights = block.weights + long(first) * Q;

    // Deformed positions relative to the first node, so that far from the origin no digits are lost.
    Pack x[A][3], pressure;
    for (int l = 0; l < W; ++l) {
        const long origin = 3L * group.nodes[l][0];
        for (int a = 0; a < A; ++a)
            for (int i = 0; i < 3; ++i) {
                const long at = 3L * group.nodes[l][a] + i;
                x[a][i][l] = (body.points[at] - body.points[origin + i]) + (state[at] - state[origin + i]);
            }
        pressure[l] = state[3L * body.nodes + group.element[l]];
    }

    Pack reference{}, bulk{};
    for (int q = 0; q < Q; ++q) {
        if (const double* values = material.parameter[0].values)
            for (int l = 0; l < W; ++l) parameter[0][l] = values[Q * group.element[l] + q];
        reference += load(weights + q * W);
        bulk += load(weights + q * W) * parameter[0];
    }
    bulk /= reference;
    const Pack ratio = pressure / bulk, root = sqrt(1 + ratio * ratio), theta = ratio + root;

    Pack force[A][3] = {}, volume{}, strain{};
    Pack dilation[A][3], K[A][A][3][3];
    if constexpr (need == Need::tangent) {
        __builtin_memset(dilation, 0, sizeof dilation);
        __builtin_memset(K, 0, sizeof K);
    }
    for (int q = 0; q < Q; ++q) {
        const auto [dN, weight, point] = Point<A, Q>(block, group, first, q);
        gather_parameters(material, point, parameter);

        Tensor F;
        gradient(x, dN, F);
        PointState s;
        evaluate_point<need>(material, parameter, F, pressure, s);
        sink.inverted |= any(~(s.J > 0));
        volume += weight * s.J;
        strain += weight * (contract(s.C, s.C) - 2 * (s.C[0] + s.C[1] + s.C[2]) + 3);
        add_divergence(s.piola, dN, weight, force);

        if constexpr (need == Need::energy)
            write_outputs(F, s, 0.25 * bulk * (theta * theta - 1 - 2 * log(theta)), point, sink);
        if constexpr (need == Need::tangent) {
            add_divergence(s.cof, dN, weight, dilation);
            add_stiffness(s.tangent, dN, weight, K);
        }
    }

    scatter(group, force, sink);
    const Pack error = volume / reference - theta, strain_squared = 0.25 * strain / reference;
    for (int l = 0; l < group.used; ++l) {
        sink.residual[3L * body.nodes + group.element[l]] = error[l];
        sink.strain_squared += strain_squared[l];
    }

    if constexpr (need == Need::tangent) {
        const Pack compliance = theta / (bulk * root), stiffness = 1 / (reference * compliance);
        add_outer(dilation, stiffness, K);
        scatter(group, body.slots, K, sink.tangent);
        for (int l = 0; l < group.used; ++l) {
            const long e = group.element[l];
            for (int n = 0; n < 3 * A; ++n) sink.dilation[3 * A * e + n] = dilation[n / 3][n % 3][l];
            sink.compliance[e] = reference[l] * compliance[l];
        }
    }
}

template <int A, int Q>
void add_elements(const Body& body, const Block& block, const Material& material,
                  const double* state, Sink& sink) {
    const auto add = sink.tangent  ? add_group<A, Q, Need::tangent>
                     : sink.stress ? add_group<A, Q, Need::energy>
                                   : add_group<A, Q, Need::stress>;
    Pack parameter[max_parameters];
    constant_parameters(material, parameter);
    for (Index first = 0; first < block.count; first += W)
        add(body, block, material, first, state, parameter, sink);
}

inline void add_block(const Body& body, const Block& block, const Material& material,
                      const double* state, Sink& sink) {
    (body.nodes_per_element == 8 ? add_elements<8, 8> : add_elements<10, 4>)(body, block, material,
                                                                             state, sink);
}

}  // namespace hpcuq::HPCUQ_ISA
