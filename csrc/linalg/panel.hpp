// The storage of a factor and of its softest modes, which the vector kernels read.
#pragma once

#include <cstdint>

namespace hpcuq {

using Index = std::int32_t;

constexpr int widest_panel = 36;
constexpr int panel_slack = 16;  // values past a panel's end that may be read

// Neighbouring columns of L in L D transpose(L), stored densely over the union of their rows.
struct Panel {
    Index width, height;
    const Index* rows;      // as unknowns; the panel's own columns come first
    const float* values;    // (row, column), of which those below the diagonal count
    const double* inverse;  // of D, for each column
};

struct Panels {
    const Panel* panels;
    Index count, unknowns;
    const Index* sorted;   // the unknowns
    double typical_pivot;  // in size
};

constexpr int soft_modes = 16;

// Of forces along each of those modes, before and after they were scaled.
struct Works {
    double plain[soft_modes], scaled[soft_modes];
};

}  // namespace hpcuq
