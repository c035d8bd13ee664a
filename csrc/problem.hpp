// The residual of one sample under one load, and the correction that a stored tangent gives for it.
#pragma once

#include <algorithm>
#include <vector>

#include "factor.hpp"

namespace hpcuq {

struct Model {
    Body body;
    std::vector<Block> blocks;
    std::vector<Surface> surfaces;
    std::vector<Index> fixed;  // prescribed components of the displacement

    std::size_t displacements() const { return 3 * std::size_t(body.nodes); }
    std::size_t size() const { return displacements() + body.elements; }
};

struct Problem {
    const Model* model;
    std::vector<Material> materials;  // by block
    std::vector<double> pressures;    // by surface
    const double* dead_load;          // (node, 3), or null

    // Leaves the reactions in the residual's fixed components.
    void assemble(const double* state, Sink& sink) const {
        std::fill_n(sink.residual, model->size(), 0.0);
        for (std::size_t i = 0; dead_load && i < model->displacements(); ++i) {
            sink.residual[i] = -dead_load[i];
            sink.force_squared += dead_load[i] * dead_load[i];
        }
        for (std::size_t b = 0; b < materials.size(); ++b)
            kernels().add_block(model->body, model->blocks[b], materials[b], state, sink);
        for (std::size_t s = 0; s < pressures.size(); ++s)
            kernels().add_pressure(model->body, model->surfaces[s], pressures[s], state, sink);
    }
};

// The mixed tangent [K B'; B -c] at some state, through the factor of K + B' B / c.
struct Preconditioner {
    const Factor* factor;
    const double *dilation, *compliance, *volume;

    // step := -inverse(tangent) residual, with no change to the fixed components.
    void correct(const Model& model, const double* residual, double* step) const {
        const std::size_t n = model.displacements();
        const long A = model.body.nodes_per_element;
        const Index* cells = model.body.cells;
        for (std::size_t i = 0; i < n; ++i) step[i] = -residual[i];
        for (long e = 0; e < model.body.elements; ++e) {
            const double pressure = step[n + e] = residual[n + e] * volume[e] / compliance[e];
            for (long a = A * e; a < A * (e + 1); ++a)
                for (int i = 0; i < 3; ++i) step[3L * cells[a] + i] -= dilation[3 * a + i] * pressure;
        }
        for (Index i : model.fixed) step[i] = 0;
        factor->solve(step);
        for (long e = 0; e < model.body.elements; ++e) {
            double change[3] = {};
            for (long a = A * e; a < A * (e + 1); ++a)
                for (int i = 0; i < 3; ++i) change[i] += dilation[3 * a + i] * step[3L * cells[a] + i];
            step[n + e] += (change[0] + change[1] + change[2]) / compliance[e];
        }
    }
};

}  // namespace hpcuq
