// A vector of doubles as wide as the instruction set allows, with exp and log good to rounding.
#pragma once

#include <cstdint>

#if HPCUQ_WIDTH == 4
#include <immintrin.h>
#endif

namespace hpcuq::HPCUQ_ISA {

constexpr int W = HPCUQ_WIDTH;
using Pack = double __attribute__((vector_size(8 * W)));
using Bits = std::uint64_t __attribute__((vector_size(8 * W)));
typedef double Unaligned __attribute__((vector_size(8 * W), aligned(8)));

inline Pack splat(double x) { return x - Pack{}; }

inline Pack load(const double* from) { return *reinterpret_cast<const Unaligned*>(from); }

inline Pack load(const float* from) {
    Pack x;
    for (int l = 0; l < W; ++l) x[l] = from[l];
    return x;
}

inline void store(double* to, Pack x) { *reinterpret_cast<Unaligned*>(to) = x; }

// Asks memory for so many bytes. The address need not be valid.
inline void fetch(std::uintptr_t address, unsigned bytes) {
    for (unsigned n = 0; n < bytes; n += 64) __builtin_prefetch(reinterpret_cast<const void*>(address + n), 0, 2);
}

inline Pack max(Pack a, Pack b) { return a > b ? a : b; }
inline Pack abs(Pack a) { return max(a, -a); }
inline Pack min(Pack a, Pack b) { return a < b ? a : b; }

inline double sum(Pack x) {
    double total = 0;
    for (int l = 0; l < W; ++l) total += x[l];
    return total;
}

template <class Mask>
inline bool any(Mask mask) {
#if HPCUQ_WIDTH == 4
    return _mm256_movemask_ps((__m256)mask) != 0;
#else
    std::uint64_t bits = 0;
    for (int l = 0; l < W; ++l) bits |= ((Bits)mask)[l];
    return bits != 0;
#endif
}

inline Pack sqrt(Pack x) {
    for (int l = 0; l < W; ++l) x[l] = __builtin_sqrt(x[l]);
    return x;
}

// Even and odd powers run as two chains, which halves the latency of Horner's rule.
template <int N, class Lanes, class Number>
inline Lanes polynomial(Lanes x, const Number* c) {
    static_assert(N % 2 == 0);
    const Lanes x2 = x * x;
    Lanes even = c[N - 2] - Lanes{}, odd = c[N - 1] - Lanes{};
    for (int i = N - 4; i >= 0; i -= 2) {
        even = even * x2 + c[i];
        odd = odd * x2 + c[i + 1];
    }
    return even + x * odd;
}

constexpr double ln2 = 0.693147180559945309417;
constexpr double inverse_factorials[] = {1.0,         1.0,          1.0 / 2,       1.0 / 6,
                                         1.0 / 24,    1.0 / 120,    1.0 / 720,     1.0 / 5040,
                                         1.0 / 40320, 1.0 / 362880, 1.0 / 3628800, 1.0 / 39916800};

inline Pack exp(Pack x) {
    constexpr double rounder = 0x1.8p52 + 1023;  // leaves the biased exponent in the low bits
    x = min(max(x, splat(-700)), splat(700));
    const Pack shifted = x * (1 / ln2) + rounder;
    const Pack r = x - (shifted - rounder) * ln2;
    return polynomial<12>(r, inverse_factorials) * (Pack)((Bits)shifted << 52);
}

// For positive, finite x. The bits of x are nearly its logarithm, which gives a first y to 6 %.
// The series of (1 - e)^(-1/3), with e = 1 - x y^3, then mends that twice.
inline Pack inverse_cube_root(Pack x) {
    constexpr double series[] = {1.0 / 3, 2.0 / 9, 14.0 / 81, 35.0 / 243, 91.0 / 729, 728.0 / 6561};
    constexpr double one = 0x1p52 + 0x3ff00000;  // with the upper word of 1 in its low bits
    const Pack upper = (Pack)(((Bits)x >> 32) | 0x4330000000000000);
    Pack y = (Pack)((Bits)(one - (upper - one) * (1.0 / 3)) << 32);
    Pack e = 1 - (x * y) * (y * y);
    y += (y * e) * polynomial<6>(e, series);
    e = 1 - (x * y) * (y * y);
    return y + (y * e) * polynomial<4>(e, series);
}

// For positive, finite x: ln x = k ln 2 + 2 artanh((m - 1) / (m + 1)), with m within sqrt(2) of 1.
inline Pack log(Pack x) {
    constexpr double series[] = {2.0,      2.0 / 3,  2.0 / 5,  2.0 / 7,  2.0 / 9,
                                 2.0 / 11, 2.0 / 13, 2.0 / 15, 2.0 / 17, 2.0 / 19};
    constexpr std::uint64_t one = 0x3ff0000000000000, root_half = 0x3fe6a09e667f3bcd;
    const Bits u = (Bits)x + (one - root_half);
    const Pack k = (Pack)((u >> 52) | 0x4330000000000000) - (0x1p52 + 1023);
    const Pack m = (Pack)((u & 0x000fffffffffffff) + root_half);
    const Pack s = (m - 1) / (m + 1);
    return k * ln2 + s * polynomial<10>(s * s, series);
}

}  // namespace hpcuq::HPCUQ_ISA
