// Element operators for any weak form  integral of flux(grad u) : grad v,  one element in each lane.
//
// A is the number of nodes and N that of u's components. Nothing here knows the physics.
#pragma once

#include "linalg/tensor.hpp"
#include "terms/term.hpp"

namespace hpcuq::HPCUQ_ISA {

// A struct here that derives from this is found by CMakeLists.txt. It gives the `key` of its
// description in hpcuq/mesh/elements, which holds its shapes, and that description's numbers of
// `nodes`, `points`, `pressures`, `bubbles` (0 or 1) and `dilations`.
struct Element {};

// Elements of one kind, in groups of one vector's width. The last group repeats an element.
// A counts the shape functions: those of the nodes, and then any bubble.
template <class E, int A = E::nodes>
struct Block {
    Index count;
    long mesh_points;
    const Index* cells;         // (element, node)
    const Index* slots;         // (element, node, node): the place of each block in the tangent
    const Index* first_points;  // (element), among the mesh's quadrature points
    long stride;                // between the groups' gradients, in points; 0 if all share those of one
    const double* gradients;    // (group, point, node, 3, lane), along the material axes; aligned as a Pack
    const double* bubbles;      // (group, point, 3, lane), likewise
    const double* weights;      // (group, point, lane)

    explicit Block(Arguments& given)
        : count(given.extent("cells", 0)),
          mesh_points(long(given.number("mesh_points"))),
          cells(given.indices("cells", long(count) * E::nodes)),
          slots(given.indices("slots", long(count) * E::nodes * E::nodes)),
          first_points(given.indices("first_points", count)),
          stride(given.extent("gradients", 0) > 1 ? E::points : 0),
          gradients(given.doubles("gradients", (stride ? padded() : W) * E::points * E::nodes * 3)),
          bubbles(A > E::nodes ? given.doubles("bubbles", padded() * E::points * 3) : nullptr),
          weights(given.doubles("weights", padded() * E::points)) {
        if ((std::uintptr_t(gradients) | std::uintptr_t(bubbles)) % sizeof(Pack))
            Arguments::unknown("gradients", "not aligned");
    }

    long padded() const { return (long(count) + W - 1) / W * W; }
};

// The elements of a block from `first` on. Lanes from `used` on repeat the last, and are never written.
template <class E>
struct Group {
    Index first;
    int used;
    Index element[W], first_point[W];
    const Index* nodes[W];

    template <int A>
    Group(const Block<E, A>& block, Index from) : first(from), used(block.count - first < W ? block.count - first : W) {
        for (int l = 0; l < W; ++l) {
            element[l] = first + (l < used ? l : used - 1);
            first_point[l] = block.first_points[element[l]];
            nodes[l] = block.cells + long(E::nodes) * element[l];
        }
    }
};

// Of the shape functions at a point, as an array (A, 3).
template <int nodes, int A>
struct Gradients {
    const Vector *of_nodes, *of_bubble;

    const Vector& operator[](int a) const { return A == nodes || a < nodes ? of_nodes[a] : *of_bubble; }
};

// One quadrature point of each element of a group.
template <class E, int A = E::nodes>
struct Point {
    Gradients<E::nodes, A> dN;
    Pack weight;
    Index number[W];

    Point(const Block<E, A>& block, const Group<E>& group, int q)
        : dN{reinterpret_cast<const Vector*>(block.gradients) + (group.first / W * block.stride + q) * E::nodes,
             A > E::nodes ? reinterpret_cast<const Vector*>(block.bubbles) + long(group.first) / W * E::points + q
                          : nullptr},
          weight(load(block.weights + long(group.first) * E::points + q * W)) {
        for (int l = 0; l < W; ++l) number[l] = group.first_point[l] + q;
    }

    // Asks memory for the same point's gradients in the next group.
    void fetch_next(const Block<E, A>& block) const {
        constexpr unsigned bytes = E::nodes * sizeof(Vector);
        if (block.stride) fetch(std::uintptr_t(dN.of_nodes) + E::points * bytes, bytes);
        if (A > E::nodes) fetch(std::uintptr_t(dN.of_bubble) + E::points * sizeof(Vector), sizeof(Vector));
    }
};

template <class E, int A, int N>
inline void gather(const Group<E>& group, const double* state, Pack (&u)[A][N]) {
    for (int a = 0; a < A; ++a)
        for (int i = 0; i < N; ++i) {
            Pack lanes;
            for (int l = 0; l < W; ++l) lanes[l] = state[long(N) * group.nodes[l][a] + i];
            u[a][i] = lanes;
        }
}

// The values before `first` are zero.
template <int first = 0, int A, int N, class Shapes>
inline void gradient(const Pack (&u)[A][N], const Shapes& dN, Pack (&grad)[N][3]) {
    Pack sum[N][3];
    for (int n = 0; n < 3 * N; ++n) sum[n / 3][n % 3] = u[first][n / 3] * dN[first][n % 3];
#pragma GCC unroll 28
    for (int a = first + 1; a < A; ++a)
        for (int i = 0; i < N; ++i)
            for (int j = 0; j < 3; ++j) sum[i][j] += u[a][i] * dN[a][j];
    for (int n = 0; n < 3 * N; ++n) grad[n / 3][n % 3] = sum[n / 3][n % 3];
}

template <int A, int N, class Shapes>
inline void add_divergence(const Pack (&flux)[N][3], const Shapes& dN, Pack weight, Pack (&force)[A][N]) {
    for (int i = 0; i < N; ++i) {
        const Vector f = {weight * flux[i][0], weight * flux[i][1], weight * flux[i][2]};
        for (int a = 0; a < A; ++a)
            for (int j = 0; j < 3; ++j) force[a][i] += f[j] * dN[a][j];
    }
}

// The sum of add_divergence over the points, for fluxes that are weighted already. It takes four
// nodes at a time, whose forces stay in registers. The first node's balances the others'.
template <int first = 1, class E, int A, int N>
inline void divergence(const Block<E, A>& block, const Group<E>& group, const Pack (&flux)[E::points][N][3],
                       Pack (&force)[A][N]) {
    constexpr int count = A - first < 4 ? A - first : 4;
    Pack sum[count][N] = {};
    for (int q = 0; q < E::points; ++q) {
        const auto dN = Point<E, A>(block, group, q).dN;
        for (int j = 0; j < 3; ++j)
            for (int a = 0; a < count; ++a)
                for (int i = 0; i < N; ++i) sum[a][i] += flux[q][i][j] * dN[first + a][j];
    }
    for (int a = 0; a < count; ++a)
        for (int i = 0; i < N; ++i) {
            force[first + a][i] = sum[a][i];
            if (first + a < E::nodes) force[0][i] = first + a == 1 ? -sum[a][i] : force[0][i] - sum[a][i];
        }
    if constexpr (first + count < A) divergence<first + count>(block, group, flux, force);
}

template <int A, int N, class Shapes>
inline void add_stiffness(const Pack (&tangent)[N][3][N][3], const Shapes& dN, Pack weight, Pack (&K)[A][A][N][N]) {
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

// K += outer(v, w), among the first B shape functions.
template <int A, int B, int N>
inline void add_outer(const Pack (&v)[B][N], const Pack (&w)[B][N], Pack (&K)[A][A][N][N]) {
    for (int a = 0; a < B; ++a)
        for (int b = 0; b < B; ++b)
            for (int i = 0; i < N; ++i)
                for (int k = 0; k < N; ++k) K[a][b][i][k] += v[a][i] * w[b][k];
}

// Of the nodes alone, as is the next.
template <class E, int A, int N>
inline void scatter(const Group<E>& group, const Pack (&force)[A][N], Residual& residual) {
    for (int l = 0; l < group.used; ++l)
        for (int a = 0; a < E::nodes; ++a)
            for (int i = 0; i < N; ++i) residual.values[long(N) * group.nodes[l][a] + i] += force[a][i][l];
    Pack squared{};
    for (int n = 0; n < N * E::nodes; ++n) squared += force[n / N][n % N] * force[n / N][n % N];
    for (int l = 0; l < group.used; ++l) residual.force_squared += squared[l];
}

template <class E, int A, int N>
inline void scatter(const Group<E>& group, const Index* slots, const Pack (&K)[A][A][N][N], double* matrix) {
    constexpr int B = E::nodes;
    for (int l = 0; l < group.used; ++l)
        for (int ab = 0; ab < B * B; ++ab) {
            double* to = matrix + long(N * N) * slots[long(B * B) * group.element[l] + ab];
            for (int ik = 0; ik < N * N; ++ik) to[ik] += K[ab / B][ab % B][ik / N][ik % N][l];
        }
}

}  // namespace hpcuq::HPCUQ_ISA
