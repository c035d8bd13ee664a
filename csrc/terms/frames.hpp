// A sample whose nodes have moved, or that is prestrained, takes the gradients B = sum of x (x) dN by
// the element's own coordinates. All elements share these dN, which so stay in the cache. Each point
// then has a frame G, with F = B G, and stands for its weight over det G.
//
// G = M V A. M is the inverse of B in the sample's own shape, A holds the material axes, and V is the
// prestrain: the Stretch of H = grad w, with the volume ratio that the pressure in the image gives.
// While the solid is `imaging`, its state is w and that pressure, and nothing moves. So F = V A, and
// the volume's equation is tr H = ln theta.
#pragma once

#include "laws/hyperelastic.hpp"
#include "linalg/stretch.hpp"

namespace hpcuq::HPCUQ_ISA {

// From the gradient of w in F, to F and G. Returns tr H.
[[gnu::always_inline]] inline Pack prestrain(const Tensor& M, const Tensor& axes, Pack theta, Tensor& F, Tensor& G) {
    Tensor H;
    Stretch stretch;
    multiply(F, M, H);
    stretch.set<false>(H, theta);
    multiply(stretch.V, axes, F);
    multiply(M, F, G);
    return trace(H);
}

// Replaces the slopes of the Piola stress by F and by the pressure with those of the Kirchhoff stress
// by H and by the pressure. Only the symmetric part is kept, which for an isotropic law is all.
[[gnu::noinline]] inline void by_prestrain(const Tensor& H, const Tensor& axes, Pack theta, const Tensor& F,
                                           PointState& s) {
    Stretch stretch;
    stretch.set<true>(H, theta);
    Pack slope[6][6];
    for (int w = 0; w < 6; ++w) {
        Tensor dH = {}, dF, dP;
        dH[row_of[w]][column_of[w]] = splat(1);
        stretch.change(dH, dF);
        multiply(dF, axes, dF);
        for (int n = 0; n < 9; ++n) dP[n / 3][n % 3] = contract(s.tangent[n / 3][n % 3], dF);
        for (int v = 0; v < 6; ++v)
            slope[v][w] = dot(dP[row_of[v]], F[column_of[v]]) + dot(s.piola[row_of[v]], dF[column_of[v]]);
    }
    for (int n = 0; n < 81; ++n) {
        const int v = voigt[n / 27][n / 9 % 3], w = voigt[n / 3 % 3][n % 3];
        s.tangent[n / 27][n / 9 % 3][n / 3 % 3][n % 3] = 0.5 * (slope[v][w] + slope[w][v]);
    }
    for (int n = 0; n < 9; ++n) s.cof[n / 3][n % 3] = n % 4 ? Pack{} : s.J;
}

template <int S, class Shapes>
inline void turn_gradients(const Shapes& dN, const Tensor& G, Pack (&to)[S][3]) {
    for (int a = 0; a < S; ++a)
        for (int j = 0; j < 3; ++j) to[a][j] = dot(dN[a], {G[0][j], G[1][j], G[2][j]});
}

// Green's strain from the shape whose gradient is `from` to that whose gradient is `to`.
inline void strain_between(const Tensor& from, const Tensor& to, Symmetric& strain) {
    Tensor F;
    inverse(from, F);
    multiply(to, F, F);
    gram(F, splat(0.5), strain);
    for (int v = 0; v < 3; ++v) strain[v] -= 0.5;
}

}  // namespace hpcuq::HPCUQ_ISA
