// A pressure that follows the deformed surface: force = -integral of pressure N (x_r x x_s).
// One that never `follows` acts on the undeformed surface, whatever the state.
#pragma once

#include "elements/faces.hpp"
#include "linalg/tensor.hpp"

namespace hpcuq::HPCUQ_ISA {

class Pressure final : public OnFaces {
public:
    explicit Pressure(Arguments& given)
        : OnFaces(given),
          rule_(given.doubles("rule", 3 * on_.points * on_.nodes)),
          positions_(given.doubles("positions", 3L * on_.mesh_nodes)),
          pressure_(given.parameter("pressure", on_.mesh_nodes)),
          factor_(given.number("factor")),
          skew_(given.number("skew")),
          follows_(given.number("follows") != 0) {}

    Pressure(const Pressure&) = delete;
    ~Pressure() override { delete[] still_.values; }

private:
    void add(const double* state, Residual& residual, double* blocks) const override {
        if (follows_) return add_groups(state, residual, blocks);
        const long size = 3L * on_.mesh_nodes;
        if (!still_.values) still_.values = new double[size](), add_groups(state, still_, nullptr);
        for (long i = 0; i < size; ++i) residual.values[i] += still_.values[i];
        residual.force_squared += still_.force_squared;
    }

    void add_groups(const double* state, Residual& residual, double* blocks) const {
        for (long first = 0; first < on_.count; first += W) add_group(first, state, residual, blocks);
    }

    // One face in each lane. Lanes past the last face repeat it, and are never written.
    void add_group(long first, const double* state, Residual& residual, double* blocks) const {
        const int n = on_.nodes, used = on_.count - first < W ? int(on_.count - first) : W;
        Vector x[max_face_nodes], force[max_face_nodes];
        long face[W];
        for (int l = 0; l < W; ++l) face[l] = first + (l < used ? l : used - 1);
        for (int a = 0; a < n; ++a)
            for (int i = 0; i < 3; ++i) {
                Pack lanes;
                for (int l = 0; l < W; ++l) {
                    const long at = 3L * on_.faces[n * face[l] + a] + i, origin = 3L * on_.faces[n * face[l]] + i;
                    lanes[l] = (positions_[at] - positions_[origin]) + (follows_ ? state[at] - state[origin] : 0);
                }
                x[a][i] = lanes, force[a][i] = Pack{};
            }
        for (int q = 0; q < on_.points; ++q) {
            const double* rule = rule_ + 3 * n * q;
            Pack pressure = splat(factor_ * pressure_.constant);
            for (int l = 0; pressure_.values && l < W; ++l) pressure[l] = factor_ * on_.value(pressure_, face[l], q);
            Vector along[2] = {};
            for (int a = 1; a < n; ++a)
                for (int i = 0; i < 3; ++i)
                    along[0][i] += rule[3 * a + 1] * x[a][i], along[1][i] += rule[3 * a + 2] * x[a][i];
            for (int i = 0; i < 3; ++i) {
                const int j = (i + 1) % 3, k = (i + 2) % 3;
                const Pack push = pressure * (along[0][j] * along[1][k] - along[0][k] * along[1][j]);
                for (int a = 0; a < n; ++a) force[a][i] += rule[3 * a] * push;
            }
            for (int l = 0; blocks && l < used; ++l) {
                double own[2][3];
                for (int i = 0; i < 6; ++i) own[i / 3][i % 3] = along[i / 3][i % 3][l];
                add_stiffness(rule, on_.slots + n * n * face[l], own, pressure[l], blocks);
            }
        }
        Pack squared{};
        for (int a = 0; a < n; ++a) squared += dot(force[a], force[a]);
        for (int l = 0; l < used; ++l) {
            for (int a = 0; a < n; ++a)
                for (int i = 0; i < 3; ++i) residual.values[3L * on_.faces[n * face[l] + a] + i] += force[a][i][l];
            residual.force_squared += squared[l];
        }
    }

    // Only the symmetric part of the load stiffness is factorised. The `skew` part vanishes inside an
    // evenly loaded surface, and the iteration corrects for what remains.
    void add_stiffness(const double* rule, const Index* slots, const double (&along)[2][3], double pressure,
                       double* blocks) const {
        const int n = on_.nodes;
        for (int a = 0; a < n; ++a)
            for (int b = 0; b < n; ++b) {
                const double *Na = rule + 3 * a, *Nb = rule + 3 * b;
                const double row = (1 + skew_) * Na[0], column = (1 - skew_) * Nb[0];
                const double r = row * Nb[1] - column * Na[1], s = row * Nb[2] - column * Na[2];
                double* block = blocks + 9L * slots[n * a + b];
                for (int i = 0; i < 3; ++i) {
                    const double axial = 0.5 * pressure * (s * along[0][i] - r * along[1][i]);
                    block[3 * ((i + 2) % 3) + (i + 1) % 3] += axial;
                    block[3 * ((i + 1) % 3) + (i + 2) % 3] -= axial;
                }
            }
    }

    const double* rule_;       // (point, node, 3): weight * N, dN/dr, dN/ds
    const double* positions_;  // (node, 3), undeformed
    Parameter pressure_;
    double factor_;
    double skew_;  // 1 to assemble that part too, or 0
    bool follows_;
    mutable Residual still_{nullptr, 0, 0, false};  // its forces, if it does not follow
};

inline Term* make_pressure(Arguments& given) { return new Pressure(given); }

}  // namespace hpcuq::HPCUQ_ISA
