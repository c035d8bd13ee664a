// Compiled once for each instruction set, which HPCUQ_ISA names.
#include "bindings/kernels.hpp"

#include "derivatives/registry.hpp"
#include "found/terms.hpp"
#include "laws/hyperelastic.hpp"
#include "linalg/soft_modes.hpp"
#include "linalg/substitution.hpp"

#define HPCUQ_QUOTE(x) #x
#define HPCUQ_NAME(x) HPCUQ_QUOTE(x)
#define HPCUQ_ELEMENT(E) E::key,
#define HPCUQ_LAW(L) L::name,
#define HPCUQ_TERM(T) #T,
#define HPCUQ_TRY(T) \
    if (__builtin_strcmp(name, #T) == 0) return make_##T(given);

namespace hpcuq::HPCUQ_ISA {

constexpr const char* elements[] = {HPCUQ_EACH_OF_elements(HPCUQ_ELEMENT) nullptr};
constexpr const char* laws[] = {HPCUQ_EACH_OF_laws(HPCUQ_LAW) nullptr};
constexpr const char* terms[] = {HPCUQ_EACH_OF_terms(HPCUQ_TERM) nullptr};

static Term* make_term(const char* name, Arguments& given) {
    HPCUQ_EACH_OF_terms(HPCUQ_TRY) Arguments::unknown("term", name);
}

// Constant, so that no code of this instruction set runs before it is chosen.
extern constexpr Kernels kernels = {HPCUQ_NAME(HPCUQ_ISA), W,         elements,     laws,       terms,
                                    make_linearised,       make_term, evaluate_law, substitute, substitute_roughly,
                                    scale_forces,          scale_step};

}  // namespace hpcuq::HPCUQ_ISA
