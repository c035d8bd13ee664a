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

// One quadrature point of each element of the group that starts at `first`.
template <int A, int Q>
struct Point {
    Pack dN[A][3], weight;
    Index number[W];

    Point(const Block& block, const Group<A>& group, Index first, int q)
        : weight(load(block.weights + long(first) * Q + q * W)) {
        const double* gradients = block.gradients + (long(first) * Q + q * W) * A * 3;
        for (int n = 0; n < 3 * A; ++n) dN[n / 3][n % 3] = load(gradients + n * W);
        for (int l = 0; l < W; ++l) number[l] = Q * group.element[l] + q;
    }
};

inline void gather_parameters(const Material& material, const Index (&point)[W], Pack* to) {
    for (int i = 0; i < material.count; ++i)
        if (const double* values = material.parameter[i].values)
            for (int l = 0; l < W; ++l) to[i][l] = values[point[l]];
}

inline void constant_parameters(const Material& material, Pack* to) {
    for (int i = 0; i < material.count; ++i) to[i] = splat(material.parameter[i].constant);
}

template <int A, int N>
inline void gather(const Group<A>& group, const double* state, Pack (&u)[A][N]) {
    for (int a = 0; a < A; ++a)
        for (int i = 0; i < N; ++i) {
            double lanes[W];
            for (int l = 0; l < W; ++l) lanes[l] = state[long(N) * group.nodes[l][a] + i];
            u[a][i] = load(lanes);
        }
}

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

// K += scale * outer(v, v)
template <int A, int N>
inline void add_outer(const Pack (&v)[A][N], Pack scale, Pack (&K)[A][A][N][N]) {
    for (int m = 0; m < N * A; ++m)
        for (int n = 0; n < N * A; ++n)
            K[m / N][n / N][m % N][n % N] += scale * v[m / N][m % N] * v[n / N][n % N];
}

template <int A, int N>
inline void scatter(const Group<A>& group, const Pack (&force)[A][N], Sink& sink) {
    for (int l = 0; l < group.used; ++l)
        for (int a = 0; a < A; ++a)
            for (int i = 0; i < N; ++i) sink.residual[long(N) * group.nodes[l][a] + i] += force[a][i][l];
    Pack squared{};
    for (int n = 0; n < N * A; ++n) squared += force[n / N][n % N] * force[n / N][n % N];
    for (int l = 0; l < group.used; ++l) sink.force_squared += squared[l];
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
