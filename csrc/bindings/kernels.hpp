// The way into the code that is compiled once for each instruction set.
#pragma once

#include "derivatives/linearised.hpp"
#include "terms/term.hpp"

namespace hpcuq {

struct Kernels {
    const char* name;
    int width;
    const char *const *elements, *const *laws, *const *terms;  // names, each list ended by a null
    Linearised* (*make_linearised)(const char* name, Arguments&);
    Term* (*make_term)(const char* name, Arguments&);
    void (*evaluate_law)(Arguments&);
    void (*substitute)(const Panels&, double* x, int lanes);
    void (*substitute_roughly)(const Panels&, double* x, int lanes, float* scratch);
    void (*scale_forces)(const float* modes, const double* scales, long count, double* forces, Works&);
    void (*scale_step)(const float* modes, const double* scales, long count, const Works&, double* step);
};

}  // namespace hpcuq
