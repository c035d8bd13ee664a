// The Python face of the kernels. hpcuq.fem is its only caller.
#include <pybind11/stl.h>

#include <optional>
#include <tuple>

#include "bindings/arguments.hpp"
#include "bindings/derivatives.hpp"
#include "laws/limits.hpp"
#include "laws/operations.hpp"
#include "newton/iterate.hpp"

using namespace hpcuq;

namespace {

// A problem with the arrays that its terms point into.
struct HeldProblem : Problem {
    std::vector<py::object> arrays;
};

// A factor that Python keeps, and applies in place.
struct PythonFactor final : Factor {
    py::function apply;
    py::ssize_t size;

    PythonFactor(py::function function, py::ssize_t count) : apply(std::move(function)), size(count) {}

    void solve(double* x, int lanes, int used, bool) const override {
        py::gil_scoped_acquire acquired;
        const py::ssize_t stride = lanes * sizeof(double);
        for (int l = 0; l < used; ++l) apply(py::array_t<double>({size}, {stride}, x + l, py::none()));
    }
};

std::vector<Index> copied(const Indices& from) { return {from.data(), from.data() + from.size()}; }

const double* sized(const Doubles& array, std::size_t size) {
    if (std::size_t(array.size()) != size) throw py::value_error("an array has the wrong size");
    return array.data();
}

Doubles zeros(const std::vector<py::ssize_t>& shape) {
    Doubles array(shape);
    std::fill_n(array.mutable_data(), array.size(), 0.0);
    return array;
}

py::tuple listed(const char* const* names) {
    py::list list;
    for (; *names; ++names) list.append(*names);
    return py::tuple(list);
}

std::unique_ptr<HeldProblem> make_problem(std::shared_ptr<Layout> layout,
                                          const std::vector<std::pair<std::string, py::dict>>& terms,
                                          bool has_outputs) {
    auto problem = std::make_unique<HeldProblem>();
    problem->layout = std::move(layout);
    problem->has_outputs = has_outputs;
    for (const auto& [name, dict] : terms) {
        DictArguments given(dict, problem->arrays);
        problem->terms.emplace_back(kernels().make_term(name.c_str(), given));
        given.require_all_read();
    }
    return problem;
}

Doubles zero_blocks(const Layout& layout) {
    return zeros({py::ssize_t(layout.neighbours.size()), layout.components, layout.components});
}

Doubles blocks_of(const HeldProblem& problem, const Doubles& state) {
    const double* at = sized(state, problem.layout->size);
    Doubles blocks = zero_blocks(*problem.layout);
    std::vector<double> forces(problem.layout->size);
    Residual unused{forces.data(), 0, 0, false};
    for (const auto& term : problem.terms) delete term->add_tangent(at, unused, blocks.mutable_data());
    return blocks;
}

Doubles residual_of(const HeldProblem& problem, const Doubles& state, std::optional<std::size_t> term) {
    const double* at = sized(state, problem.layout->size);
    Doubles values = zeros({state.size()});
    Residual residual{values.mutable_data(), 0, 0, false};
    {
        py::gil_scoped_release released;
        if (term)
            problem.terms.at(*term)->add_residual(at, residual);
        else if (problem.assemble(at, residual.values, false).inverted)
            std::fill_n(residual.values, problem.layout->size, std::nan(""));
    }
    return values;
}

// At any state. False if an element is inverted.
bool write_outputs(const HeldProblem& problem, const Doubles& state) {
    std::vector<double> forces(problem.layout->size);
    return !problem.assemble(sized(state, forces.size()), forces.data(), true).inverted;
}

py::tuple linearise(const HeldProblem& problem, const Doubles& state) {
    const Layout& layout = *problem.layout;
    const double* at = sized(state, layout.size);
    Doubles residual = zeros({state.size()});
    Doubles blocks = zero_blocks(layout);
    double *forces = residual.mutable_data(), *entries = blocks.mutable_data();
    std::unique_ptr<Tangent> tangent;
    {
        py::gil_scoped_release released;
        tangent = std::make_unique<Tangent>(problem, at, forces, entries);
    }
    return py::make_tuple(residual, blocks, std::move(tangent));
}

Doubles move_supports(const Tangent& tangent, const Doubles& state, const Doubles& prescribed,
                      const std::optional<Doubles>& residual) {
    const Layout& layout = tangent.layout();
    const double* wanted = sized(prescribed, layout.fixed.size());
    const double* forces = residual ? sized(*residual, layout.size) : nullptr;
    Doubles moved(state.size(), sized(state, layout.size));
    tangent.move_supports(wanted, forces, moved.mutable_data());
    return moved;
}

using Carrying = std::optional<std::tuple<Indices, Doubles, Doubles, Doubles>>;

Transfer transfer_of(const Carrying& given, const Layout& layout) {
    if (!given) return {};
    const auto& [sources, weights, scales, local] = *given;
    const long nodes = layout.nodal / 3, each = sources.size() / nodes;
    const auto outside = [&](Index node) { return node < 0 || node >= nodes; };
    if (std::any_of(sources.data(), sources.data() + sources.size(), outside)) throw py::value_error("no such node");
    return {each, sources.data(), sized(weights, nodes * each), sized(scales, layout.size - layout.nodal),
            sized(local, layout.size)};
}

// Of one residual, (size,), or of several, (k, size).
Doubles correct(const Tangent& tangent, const Doubles& residuals, const Carrying& carrying) {
    const std::size_t size = tangent.layout().size, count = residuals.ndim() == 2 ? residuals.shape(0) : 1;
    const double* given = sized(residuals, count * size);
    Doubles steps(std::vector<py::ssize_t>(residuals.shape(), residuals.shape() + residuals.ndim()));
    std::vector<Tangent::Side> sides;
    for (std::size_t k = 0; k < count; ++k) sides.push_back({given + k * size, steps.mutable_data() + k * size});
    const Transfer transfer = transfer_of(carrying, tangent.layout());
    {
        py::gil_scoped_release released;
        transfer.each ? transfer.correct(tangent, sides) : tangent.correct(sides);
    }
    return steps;
}

// Many samples in one call, so that other threads have the interpreter for a long while.
py::list iterate_each(const std::vector<std::tuple<const HeldProblem*, Doubles, Doubles, Carrying>>& starts,
                      const Tangent& tangent, double tolerance, double accuracy, double length, bool downhill,
                      bool rough, bool feels) {
    const Layout& layout = tangent.layout();
    std::vector<Doubles> states, reactions;
    std::vector<Attempt> attempts;
    for (const auto& [problem, start, origin, carrying] : starts) {
        if (problem->layout.get() != &layout) throw py::value_error("the tangent is of another topology");
        states.emplace_back(start.size(), sized(start, layout.size));
        reactions.emplace_back(layout.fixed.size());
        attempts.push_back({problem,
                            sized(origin, layout.size),
                            states.back().mutable_data(),
                            reactions.back().mutable_data(),
                            transfer_of(carrying, layout),
                            {}});
    }
    {
        py::gil_scoped_release released;
        iterate(attempts, tangent, {tolerance, accuracy, length, downhill, rough, feels});
    }
    py::list results;
    for (std::size_t i = 0; i < starts.size(); ++i) {
        const auto [converged, evaluations, reduction, firmness] = attempts[i].outcome;
        const py::object held = converged ? py::object(reactions[i]) : py::none();
        results.append(py::make_tuple(states[i], held, evaluations, reduction, firmness));
    }
    return results;
}

void evaluate_law(const py::dict& dict) {
    std::vector<py::object> arrays;
    DictArguments given(dict, arrays);
    kernels().evaluate_law(given);
    given.require_all_read();
}

}  // namespace

PYBIND11_MODULE(_core, m) {
    m.attr("instruction_set") = kernels().name;
    m.attr("width") = kernels().width;
    m.attr("lanes") = Tangent::lanes();
    m.attr("soft_modes") = soft_modes;
    m.attr("elements") = listed(kernels().elements);
    m.attr("laws") = listed(kernels().laws);
    m.attr("terms") = listed(kernels().terms);
    m.attr("max_azimuths") = max_azimuths;
    m.attr("operations") = listed(operation_names);
    m.def("instruction_sets", [] {
        std::vector<std::string> names;
        for (const Kernels* k : supported_kernels()) names.emplace_back(k->name);
        return names;
    });
    bind_derivatives(m);
    m.def("evaluate_law", evaluate_law);
    m.def("iterate", iterate_each);

    py::class_<Layout, std::shared_ptr<Layout>>(m, "Layout")
        .def(py::init([](int components, std::size_t size, std::size_t moving, const Indices& start,
                         const Indices& neighbours, const Indices& fixed) {
            return std::make_shared<Layout>(components, size, moving, copied(start), copied(neighbours), copied(fixed));
        }));

    py::class_<HeldProblem>(m, "Problem")
        .def(py::init(&make_problem))
        .def("blocks", blocks_of)
        .def("linearise", linearise)
        .def("write_outputs", write_outputs)
        .def("residual", residual_of, py::arg("state"), py::arg("term") = py::none());

    py::class_<Tangent>(m, "Tangent")
        .def("pack",
             [](Tangent& self, const py::array_t<std::int64_t, py::array::c_style>& spans, const Indices& row,
                const Doubles& value, const Doubles& diagonal, const Indices& order) {
                 std::unique_ptr<Factor> factor;
                 {
                     py::gil_scoped_release released;
                     factor = std::make_unique<PackedFactor>(Index(order.size()), spans.data(), row.data(),
                                                             value.data(), diagonal.data(), order.data());
                 }
                 self.use(std::move(factor));
             })
        .def("solve_by",
             [](Tangent& self, py::function solve) {
                 self.use(std::make_unique<PythonFactor>(std::move(solve), self.layout().nodal));
             })
        .def("move_supports", move_supports)
        .def("keep_softest",
             [](Tangent& self, const Doubles& modes) {
                 self.keep_softest(sized(modes, self.layout().size * soft_modes));
             })
        .def("correct", correct, py::arg("residual"), py::arg("transfer") = py::none());
}
