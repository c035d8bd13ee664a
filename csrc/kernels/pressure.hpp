// A pressure that follows the deformed surface: force = -pressure * integral of N (x_r x x_s).
#pragma once

#include "../interface.hpp"

namespace hpcuq::HPCUQ_ISA {

// Only the symmetric part of the load stiffness is assembled. The rest vanishes inside a loaded
// surface, and the iteration corrects for what remains at a free rim.
inline void add_load_stiffness(const Surface& surface, const double* shape, const Index* slots,
                               const double (&along)[2][3], double pressure, double* tangent) {
    const int n = surface.nodes;
    for (int a = 0; a < n; ++a)
        for (int b = 0; b < n; ++b) {
            const double *Na = shape + 3 * a, *Nb = shape + 3 * b;
            const double r = Na[0] * Nb[1] - Nb[0] * Na[1], s = Na[0] * Nb[2] - Nb[0] * Na[2];
            double* block = tangent + 9L * slots[n * a + b];
            for (int i = 0; i < 3; ++i) {
                const double axial = 0.5 * pressure * (s * along[0][i] - r * along[1][i]);
                block[3 * ((i + 2) % 3) + (i + 1) % 3] += axial;
                block[3 * ((i + 1) % 3) + (i + 2) % 3] -= axial;
            }
        }
}

inline void add_pressure(const Body& body, const Surface& surface, double pressure,
                         const double* state, Sink& sink) {
    const int n = surface.nodes;
    for (long f = 0; f < surface.count; ++f) {
        const Index* face = surface.faces + n * f;
        for (int q = 0; q < surface.points; ++q) {
            const double* shape = surface.shape + 3 * n * q;
            double along[2][3] = {};
            for (int a = 1; a < n; ++a)
                for (int i = 0; i < 3; ++i) {
                    const long at = 3L * face[a] + i, origin = 3L * face[0] + i;
                    const double x = (body.points[at] - body.points[origin]) + (state[at] - state[origin]);
                    along[0][i] += shape[3 * a + 1] * x;
                    along[1][i] += shape[3 * a + 2] * x;
                }
            for (int i = 0; i < 3; ++i) {
                const int j = (i + 1) % 3, k = (i + 2) % 3;
                const double normal = along[0][j] * along[1][k] - along[0][k] * along[1][j];
                for (int a = 0; a < n; ++a) {
                    const double force = pressure * shape[3 * a] * normal;
                    sink.residual[3L * face[a] + i] += force;
                    sink.force_squared += force * force;
                }
            }
            if (sink.tangent)
                add_load_stiffness(surface, shape, surface.slots + n * n * f, along, pressure, sink.tangent);
        }
    }
}

}  // namespace hpcuq::HPCUQ_ISA
