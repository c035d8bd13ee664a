// The Python face of the kernels. hpcuq.fem is its only caller, and checks the shapes.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cmath>
#include <memory>
#include <optional>
#include <tuple>

#include "iterate.hpp"

namespace py = pybind11;
using namespace hpcuq;

namespace {

using Doubles = py::array_t<double, py::array::c_style | py::array::forcecast>;
using Indices = py::array_t<Index, py::array::c_style | py::array::forcecast>;
using LawArguments = std::tuple<std::string, py::list, Doubles>;

// A C++ object with the arrays that it points into.
template <class T>
struct Held {
    T value{};
    std::vector<py::object> arrays;

    template <class Array>
    auto hold(const Array& array) {
        arrays.push_back(array);
        return array.data();
    }
};

template <class T>
Material with_parameters(const py::list& parameters, const Doubles& table, py::ssize_t points,
                         Held<T>& owner) {
    Material material{0, int(parameters.size()), {}, owner.hold(table)};
    if (material.count > max_parameters) throw py::value_error("too many parameters");
    for (int i = 0; i < material.count; ++i) {
        if (py::isinstance<py::float_>(parameters[i])) {
            material.parameter[i].constant = parameters[i].cast<double>();
            continue;
        }
        const auto values = parameters[i].cast<Doubles>();
        if (values.size() != points) throw py::value_error("a parameter needs one value for each point");
        material.parameter[i].values = owner.hold(values);
    }
    return material;
}

template <class T>
Material make_material(const LawArguments& law, py::ssize_t points, Held<T>& owner) {
    const auto& [name, parameters, table] = law;
    Material material = with_parameters(parameters, table, points, owner);
    material.law = kernels().find_law(name.c_str());
    if (material.law < 0) throw py::value_error("no kernel for " + name);
    return material;
}

Held<Model> make_model(const Doubles& points, const Indices& cells, const Indices& slots,
                       const std::vector<std::tuple<Indices, Doubles, Doubles>>& blocks,
                       const std::vector<std::tuple<Indices, Indices, Doubles>>& surfaces,
                       const Indices& fixed) {
    Held<Model> held;
    Model& model = held.value;
    model.body = {Index(points.shape(0)), Index(cells.shape(0)), int(cells.shape(1)),
                  held.hold(points), held.hold(cells), held.hold(slots)};
    for (const auto& [elements, gradients, weights] : blocks)
        model.blocks.push_back(
            {Index(elements.size()), held.hold(elements), held.hold(gradients), held.hold(weights)});
    for (const auto& [faces, face_slots, shape] : surfaces)
        model.surfaces.push_back({Index(faces.shape(0)), int(faces.shape(1)), int(shape.shape(0)),
                                  held.hold(faces), held.hold(face_slots), held.hold(shape)});
    model.fixed.assign(fixed.data(), fixed.data() + fixed.size());
    return held;
}

py::ssize_t count_points(const Body& body) {
    return py::ssize_t(body.elements) * (body.nodes_per_element == 8 ? 8 : 4);
}

Held<Problem> make_problem(const Held<Model>& model, const std::vector<LawArguments>& laws,
                           std::vector<double> pressures, const std::optional<Doubles>& dead_load) {
    Held<Problem> held;
    held.value = {&model.value, {}, std::move(pressures), dead_load ? held.hold(*dead_load) : nullptr};
    for (const auto& law : laws)
        held.value.materials.push_back(make_material(law, count_points(model.value.body), held));
    return held;
}

Doubles assemble(const Problem& problem, const Doubles& state, Sink& sink) {
    Doubles residual(py::ssize_t(problem.model->size()));
    if (state.size() != residual.size()) throw py::value_error("the state has the wrong size");
    sink.residual = residual.mutable_data();
    {
        py::gil_scoped_release released;
        problem.assemble(state.data(), sink);
    }
    return residual;
}

py::tuple linearise(const Held<Problem>& held, const Doubles& state, py::ssize_t slots) {
    const Body& body = held.value.model->body;
    Doubles tangent({slots, py::ssize_t(3), py::ssize_t(3)});
    Doubles dilation({body.elements, body.nodes_per_element, 3}), compliance(body.elements);
    Sink sink{};
    sink.tangent = tangent.mutable_data();
    sink.dilation = dilation.mutable_data();
    sink.compliance = compliance.mutable_data();
    std::fill_n(sink.tangent, tangent.size(), 0.0);
    return py::make_tuple(assemble(held.value, state, sink), tangent, dilation, compliance);
}

// The residual, the size of the element forces that sum to it, and the tangent, for one material.
py::tuple assemble_whole(AddBlock add, py::ssize_t components, const Model& model, const py::list& parameters,
                         const Doubles& table, const Doubles& state, py::ssize_t slots, Sink sink) {
    Held<Material> held;
    held.value = with_parameters(parameters, table, count_points(model.body), held);
    Doubles residual(components * model.body.nodes), tangent({slots, components, components});
    if (state.size() != residual.size()) throw py::value_error("the state has the wrong size");
    std::fill_n(sink.residual = residual.mutable_data(), residual.size(), 0.0);
    std::fill_n(sink.tangent = tangent.mutable_data(), tangent.size(), 0.0);
    {
        py::gil_scoped_release released;
        for (const Block& block : model.blocks) add(model.body, block, held.value, state.data(), sink);
    }
    return py::make_tuple(residual, std::sqrt(sink.force_squared), tangent);
}

py::tuple diffusion(const Held<Model>& model, const py::list& parameters, const Doubles& shape,
                    const Doubles& state, py::ssize_t slots) {
    return assemble_whole(kernels().add_diffusion, 1, model.value, parameters, shape, state, slots, {});
}

py::tuple small_strain(const Held<Model>& model, const py::list& parameters, const Doubles& history,
                       const Doubles& state, py::ssize_t slots) {
    const py::ssize_t points = count_points(model.value.body);
    Doubles stress({points, py::ssize_t(6)}), next({points, py::ssize_t(history_size)});
    if (history.size() != next.size()) throw py::value_error("the history has the wrong size");
    Sink sink{};
    sink.stress = stress.mutable_data();
    sink.history = history.data();
    sink.next_history = next.mutable_data();
    const py::tuple whole =
        assemble_whole(kernels().add_small_strain, 3, model.value, parameters, Doubles(0), state, slots, sink);
    return py::make_tuple(whole[0], whole[1], whole[2], stress, next);
}

// Many samples in one call, so that other threads have the interpreter for a long while.
py::list iterate_each(const std::vector<std::pair<const Held<Problem>*, Doubles>>& starts,
                      const Held<Preconditioner>& preconditioner, double tolerance, double length) {
    const std::size_t count = starts.size();
    std::vector<Doubles> states;
    std::vector<py::object> outputs;
    std::vector<Sink> sinks(count);
    std::vector<Outcome> outcomes(count);
    for (std::size_t i = 0; i < count; ++i) {
        const auto& [problem, start] = starts[i];
        const py::ssize_t points = count_points(problem->value.model->body);
        const std::vector<py::ssize_t> shape = {points, 6};
        Doubles residual(start.size()), stress(shape), material_stress(shape), strain(shape), energy(points);
        sinks[i].residual = residual.mutable_data();
        sinks[i].stress = stress.mutable_data();
        sinks[i].material_stress = material_stress.mutable_data();
        sinks[i].strain = strain.mutable_data();
        sinks[i].energy = energy.mutable_data();
        outputs.push_back(py::make_tuple(residual, stress, material_stress, strain, energy));
        std::copy_n(start.data(), start.size(), states.emplace_back(start.size()).mutable_data());
    }
    {
        py::gil_scoped_release released;
        for (std::size_t i = 0; i < count; ++i)
            outcomes[i] = iterate(starts[i].first->value, preconditioner.value, states[i].mutable_data(),
                                  tolerance, length, sinks[i]);
    }
    py::list results;
    for (std::size_t i = 0; i < count; ++i)
        results.append(py::make_tuple(states[i], outcomes[i].converged ? outputs[i] : py::none(),
                                      outcomes[i].evaluations, outcomes[i].reduction));
    return results;
}

py::tuple evaluate_law(const LawArguments& law, const Doubles& deformation) {
    const Index count = Index(deformation.shape(0));
    Held<Material> held;
    held.value = make_material(law, count, held);
    Doubles energy(count), piola({count, 3, 3}), tangent({count, 3, 3, 3, 3});
    kernels().evaluate_law(held.value, count, deformation.data(), energy.mutable_data(),
                           piola.mutable_data(), tangent.mutable_data());
    return py::make_tuple(energy, piola, tangent);
}

}  // namespace

PYBIND11_MODULE(_core, m) {
    m.attr("instruction_set") = kernels().name;
    m.attr("width") = kernels().width;
    m.attr("max_azimuths") = max_azimuths;
    m.attr("history_size") = history_size;
    m.def("instruction_sets", [] {
        std::vector<std::string> names;
        for (const Kernels* k : supported_kernels()) names.emplace_back(k->name);
        return names;
    });
    m.def("evaluate_law", evaluate_law);
    m.def("iterate", iterate_each);

    py::class_<Held<Model>>(m, "Model")
        .def(py::init(&make_model))
        .def("diffusion", diffusion)
        .def("small_strain", small_strain);

    py::class_<Held<Problem>>(m, "Problem")
        .def(py::init(&make_problem), py::keep_alive<1, 2>())
        .def("linearise", linearise)
        .def("residual", [](const Held<Problem>& self, const Doubles& state) {
            Sink sink{};
            return assemble(self.value, state, sink);
        });

    py::class_<Factor>(m, "Factor")
        .def(py::init([](const Indices& start, const Indices& row, const Doubles& value,
                         const Doubles& diagonal, const Indices& order) {
            py::gil_scoped_release released;
            return std::make_unique<Factor>(Index(order.size()), start.data(), row.data(), value.data(),
                                            diagonal.data(), order.data());
        }));

    py::class_<Held<Preconditioner>>(m, "Preconditioner")
        .def(py::init([](const Factor& factor, const Doubles& dilation, const Doubles& compliance,
                         const Doubles& volume) {
                 Held<Preconditioner> held;
                 held.value = {&factor, held.hold(dilation), held.hold(compliance), held.hold(volume)};
                 return held;
             }),
             py::keep_alive<1, 2>())
        .def("correct", [](const Held<Preconditioner>& self, const Held<Model>& model, const Doubles& residual) {
            Doubles step(residual.size());
            double* data = step.mutable_data();
            {
                py::gil_scoped_release released;
                self.value.correct(model.value, residual.data(), data);
            }
            return step;
        });
}
