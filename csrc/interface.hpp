// Plain data shared by the vector kernels, the iteration and the bindings.
//
// The kernels are compiled once for each instruction set. Nothing here may define a function: the
// linker would keep one copy of it, perhaps the AVX-512 one.
#pragma once

#include <cstdint>

namespace hpcuq {

using Index = std::int32_t;

constexpr int max_parameters = 16;
constexpr int max_azimuths = 512;
constexpr int panel_padding = 16;
constexpr int history_size = 7;  // the plastic strain, and its accumulated size

// One number, or one for each quadrature point of the mesh.
struct Parameter {
    const double* values;
    double constant;
};

struct Material {
    int law;
    int count;
    Parameter parameter[max_parameters];  // the first is the bulk modulus
    const double* table;                  // the law's direction rule, if it has one
};

// Elements of one material, in groups of one vector's width. The last group repeats an element.
struct Block {
    Index count;
    const Index* elements;
    const double* gradients;  // (group, point, node, 3, lane), along the material axes
    const double* weights;    // (group, point, lane)
};

// Faces under one follower pressure, their nodes anticlockwise seen from outside.
struct Surface {
    Index count;
    int nodes, points;
    const Index* faces;   // (face, node)
    const Index* slots;   // (face, node, node)
    const double* shape;  // (point, node, 3): weight * N, dN/dr, dN/ds
};

struct Body {
    Index nodes, elements;
    int nodes_per_element;
    const double* points;  // (node, 3)
    const Index* cells;    // (element, node)
    const Index* slots;    // (element, node, node): the place of each 3x3 block in the tangent
};

// What one pass over the elements adds to or fills. Null pointers are skipped.
struct Sink {
    double* residual;      // 3 forces for each node, then each element's relative volume error
    double force_squared;  // sums that give the residual a scale
    double strain_squared;
    bool inverted;

    double* tangent;     // (slot, 3, 3), with the pressures condensed out
    double* dilation;    // (element, node, 3): d(volume) / d(displacement)
    double* compliance;  // (element): d(volume) / d(pressure)

    double* stress;           // (point, 6)
    double* material_stress;  // (point, 6)
    double* strain;           // (point, 6), along the material axes
    double* energy;           // (point)

    const double* history;  // (point, history_size), at the end of the last load step
    double* next_history;
};

// Neighbouring columns of a unit triangular factor, stored densely over the union of their rows.
struct Panel {
    Index width, height;  // the height is a multiple of panel_padding
    const Index* rows;    // the panel's own columns come first
    const float* values;  // (column, row)
};

using AddBlock = void (*)(const Body&, const Block&, const Material&, const double* state, Sink&);

struct Kernels {
    const char* name;
    int width;
    int (*find_law)(const char* name);
    AddBlock add_block, add_diffusion, add_small_strain;
    void (*add_pressure)(const Body&, const Surface&, double pressure, const double* state, Sink&);
    void (*evaluate_law)(const Material&, Index count, const double* deformation, double* energy,
                         double* piola, double* tangent);
    void (*forward)(const Panel*, Index count, double* x, double* scratch);
    void (*backward)(const Panel*, Index count, double* x, double* scratch);
};

}  // namespace hpcuq
