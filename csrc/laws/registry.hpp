// The laws that Python can ask for by name.
#pragma once

#include "aortic_wall.hpp"
#include "aortic_wall_triangles.hpp"
#include "hgo.hpp"
#include "neo_hookean.hpp"

namespace hpcuq::HPCUQ_ISA {

struct Law {
    const char* name;
    void (*respond[3])(const Symmetric&, const Pack*, const double*, Response&);  // by Need
};

// `out` is restricted so that the law's sums stay in registers.
template <class L, Need need>
[[gnu::flatten]] void respond(const Symmetric& C, const Pack* parameter, const double* table,
                              Response& __restrict out) {
    clear<need>(out);
    L::template add<need>(C, parameter, table, out);
}

template <class L>
constexpr Law describe = {
    L::name, {respond<L, Need::stress>, respond<L, Need::energy>, respond<L, Need::tangent>}};

constexpr Law laws[] = {describe<NeoHookean>, describe<Hgo>, describe<AorticWall>,
                        describe<AorticWallTriangles>};

inline int find_law(const char* name) {
    for (int i = 0; i < int(sizeof laws / sizeof *laws); ++i)
        if (__builtin_strcmp(laws[i].name, name) == 0) return i;
    return -1;
}

}  // namespace hpcuq::HPCUQ_ISA
