// Element operators for any weak form  integral of flux(grad u) : grad v,  one element in each lane.
//
// A is the number of nodes and N that of u's components. Nothing here knows the physics.
#pragma once

#include "../interface.hpp"
#include "tensor.hpp"

namespace hpcuq::HPCUQ_ISA {

// The elements of one group. Lanes from `used` on repeat the last one, and are never written.
template <int A>
struct Group {
    int used;
    Index element[W];
    const Index* nodes[W];

    Group(const Body& body, const Block& block, Index first)
        : used(block.count - first < W ? block.count - first : W) {
        for (int l = 0; l < W; ++l) {
            element[l] = block.elements[first + (l < used ? l : used - 1)];
            nodes[l] = body.cells + long(A) * element[l];
        }
    }
};

template <int A, int N>
inline void gradient(const Pack (&u)[A][N], const Pack (&dN)[A][3], Pack (&grad)[N][3]) {
    for (int i = 0; i < N; ++i)
        for (int j = 0; j < 3; ++j) {
            grad[i][j] = u[0][i] * dN[0][j];
            for (int a = 1; a < A; ++a) grad[i][j] += u[a][i] * dN[a][j];
        }
}

template <int A, int N>
inline void add_divergence(const Pack (&flux)[N][3], const Pack (&dN)[A][3], Pack weight,
                           Pack (&force)[A][N]) {
    for (int i = 0; i < N; ++i) {
        const Vector f = {weight * flux[i][0], weight * flux[i][1], weight * flux[i][2]};
        for (int a = 0; a < A; ++a)
            for (int j = 0; j < 3; ++j) force[a][i] += f[j] * dN[a][j];
    }
}

template <int A, int N>
inline void add_stiffness(const Pack (&tangent)[N][3][N][3], const Pack (&dN)[A][3], Pack weight,
                          Pack (&K)[A][A][N][N]) {
    for (int a = 0; a < A; ++a)
        for (int i = 0; i < N; ++i)
            for (int k = 0; k < N; ++k) {
                Vector half = {};
                for (int j = 0; j < 3; ++j)
                    for (int l = 0; l < 3; ++l) half[l] += weight * dN[a][j] * tangent[i][j][k][l];
                for (int b = 0; b < A; ++b)
                    K[a][b][i][k] += half[0] * dN[b][0] + half[1] * dN[b][1] + half[2] * dN[b][2];
            }
}

template <int A, int N>
inline void scatter(const Group<A>& group, const Pack (&force)[A][N], double* residual) {
    for (int l = 0; l < group.used; ++l)
        for (int a = 0; a < A; ++a)
            for (int i = 0; i < N; ++i) residual[long(N) * group.nodes[l][a] + i] += force[a][i][l];
}

template <int A, int N>
inline void scatter(const Group<A>& group, const Index* slots, const Pack (&K)[A][A][N][N],
                    double* matrix) {
    for (int l = 0; l < group.used; ++l)
        for (int ab = 0; ab < A * A; ++ab) {
            double* to = matrix + long(N * N) * slots[long(A * A) * group.element[l] + ab];
            for (int ik = 0; ik < N * N; ++ik) to[ik] += K[ab / A][ab % A][ik / N][ik % N][l];
        }
}

}  // namespace hpcuq::HPCUQ_ISA
