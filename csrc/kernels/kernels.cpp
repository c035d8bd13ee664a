// Compiled once for each instruction set, which HPCUQ_ISA names.
#include "diffusion.hpp"
#include "pressure.hpp"
#include "small_strain.hpp"
#include "solid.hpp"
#include "substitution.hpp"

#define HPCUQ_QUOTE(x) #x
#define HPCUQ_NAME(x) HPCUQ_QUOTE(x)

namespace hpcuq::HPCUQ_ISA {

extern const Kernels kernels = {HPCUQ_NAME(HPCUQ_ISA), W, find_law, add_block, add_diffusion,
                                add_small_strain, add_pressure, evaluate_law, forward, backward};

}
