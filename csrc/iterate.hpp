// Quasi-Newton iteration on a stored tangent, with Anderson's acceleration and backtracking.
#pragma once

#include "problem.hpp"

namespace hpcuq {

struct Outcome {
    bool converged;
    int evaluations;
    double reduction;  // the best residual over the first; infinite if the start was inadmissible
};

// Leaves the best state found in `state`. Converged means that the out-of-balance forces are below
// `tolerance` times the elements' forces, and the volume errors below it times the strains.
// `length` is the body's size, which tells when a step is lost in rounding.
// On convergence the residual and the point values of `outputs` are filled too.
Outcome iterate(const Problem&, const Preconditioner&, double* state, double tolerance, double length,
                const Sink& outputs);

}  // namespace hpcuq
