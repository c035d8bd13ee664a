// Finite-strain solid with a constant or linear pressure in each element.
//
// The state holds the displacements of the nodes and of the bubbles, and then the pressures. The
// volume ratio follows from p = U'(theta) with U = K/4 (theta^2 - 1 - 2 ln theta). Keeping p as an
// unknown makes the iteration's convergence independent of K. The tangent caps K, and the iteration
// makes up the rest, as in the augmented Lagrangian method. The residual has the true K.
// See frames.hpp for a sample with a shape of its own or a prestrain.
#pragma once

#include "elements/registry.hpp"
#include "laws/hyperelastic.hpp"
#include "linalg/single.hpp"
#include "terms/condensed.hpp"
#include "terms/frames.hpp"

namespace hpcuq::HPCUQ_ISA {

// Rows: the deformed first material axis, the in-plane normal to it, and the deformed third's normal.
inline void convected_axes(const Tensor& F, const Tensor& cof, Tensor& e) {
    const Pack n0 = 1 / sqrt(F[0][0] * F[0][0] + F[1][0] * F[1][0] + F[2][0] * F[2][0]);
    const Pack n2 = 1 / sqrt(cof[0][2] * cof[0][2] + cof[1][2] * cof[1][2] + cof[2][2] * cof[2][2]);
    for (int i = 0; i < 3; ++i) e[0][i] = n0 * F[i][0], e[2][i] = n2 * cof[i][2];
    for (int i = 0; i < 3; ++i) e[1][i] = e[2][(i + 1) % 3] * e[0][(i + 2) % 3] - e[2][(i + 2) % 3] * e[0][(i + 1) % 3];
}

template <class E>
class Solid final : public Term {
    static constexpr int A = E::nodes, S = A + E::bubbles, Q = E::points, M = E::pressures;
    static constexpr int N = M + 3 * E::bubbles;  // an element's own unknowns
    using TwoSets = Pack[2][max_parameters];

public:
    explicit Solid(Arguments& given)
        : block_(given),
          material_(given, block_.mesh_points),
          own_(given.indices("own", long(N) * block_.count)),
          modes_(given.doubles("modes", Q * M)),
          positions_(given.doubles("positions", 3L * given.extent("positions", 0))),
          axes_(reinterpret_cast<const Tensor*>(given.parameter("axes", 9 * Q * block_.padded()).values)),
          prestrain_(given.parameter("prestrain", long(given.number("unknowns"))).values),
          imaging_(given.number("imaging") != 0),
          stress_(given.output("stress", 6 * block_.mesh_points)),
          material_stress_(given.output("material_stress", 6 * block_.mesh_points)),
          strain_(given.output("strain", 6 * block_.mesh_points)),
          pulse_strain_(given.output("pulse_strain", 6 * block_.mesh_points)),
          energy_(given.output("energy", block_.mesh_points)) {
        if (std::uintptr_t(axes_) % sizeof(Pack)) Arguments::unknown("axes", "not aligned");
        if constexpr (E::bubbles) find_springs(given.doubles("bubble_sizes", block_.padded()));
    }

    Solid(const Solid&) = delete;
    ~Solid() override {
        delete[] springs_;
        delete[] frames_;
    }

    void add_residual(const double* state, Residual& residual) const override {
        add<Need::stress>(state, residual, false);
    }

    void write_outputs(const double* state, Residual& residual) const override {
        add<Need::stress>(state, residual, !imaging_);
    }

    long watched() const override { return 6 * Q * block_.padded(); }

    Condensation* add_tangent(const double* state, Residual& residual, double* blocks) const override {
        auto* condensed = new Condensed<E>(block_.count);
        add<Need::tangent>(state, residual, false, blocks, condensed);
        return condensed;
    }

private:
    template <class>
    friend class LinearSolid;

    // The points may see only a part of a bubble's gradient. The rest acts as a spring: its squared
    // size times the shear modulus that the element's mean parameters give at rest.
    void find_springs(const double* sizes) {
        Pack parameter[max_parameters] = {}, mean[max_parameters];
        material_.parameters.fill_constants(parameter);
        springs_ = new Pack[block_.padded() / W];
        for (Index first = 0; first < block_.count; first += W) {
            mean_parameters(Group<E>(block_, first), parameter, mean);
            springs_[first / W] = spring(material_, mean, load(sizes + first));
        }
    }

    // `parameter` holds the constants.
    void mean_parameters(const Group<E>& group, Pack* parameter, Pack* mean) const {
        for (int q = 0; q < Q; ++q) {
            Index point[W];
            for (int l = 0; l < W; ++l) point[l] = group.first_point[l] + q;
            material_.parameters.gather(point, parameter);
            for (int i = 0; i < max_parameters; ++i)
                mean[i] = q ? mean[i] + (parameter[i] - mean[i]) * (1.0 / (q + 1)) : parameter[i];
        }
    }

    static Pack spring(const Material& material, const Pack* mean, Pack size) {
        constexpr double shear = 0.01;
        Tensor F;
        for (int n = 0; n < 9; ++n) F[n / 3][n % 3] = splat(n % 4 ? shear : 1);
        PointState s;
        evaluate_point<Need::stress>(material, mean, F, Pack{}, s);
        Pack stress{};
        for (int n = 0; n < 9; ++n)
            if (n % 4) stress += s.piola[n / 3][n % 3];
        return size * stress / (12 * shear);
    }

    // A correction of the pressure is the bulk modulus times a volume change, which a factor in single
    // precision gives to seven digits. So the tangent's is at most 1e5 times the rest of the stiffness.
    static Pack least_softness(const PointState& s, Pack pressure) {
        Pack sum{};  // ten times the shear modulus, if isotropic
        for (int n = 0; n < 9; ++n) sum += s.tangent[n / 3][n % 3][n / 3][n % 3];
        return 1e-5 / (0.1 * abs(sum) + abs(pressure));
    }

    // Pressure mode m at point q. The first is 1, which the compiler had better know.
    double mode(int q, int m) const { return m ? modes_[M * q + m] : 1; }

    Pack at_point(const Pack (&pressures)[M], int q) const {
        Pack pressure = pressures[0];
        for (int m = 1; m < M; ++m) pressure += mode(q, m) * pressures[m];
        return pressure;
    }

    static Pack volume_ratio(Pack pressure, Pack softness) {
        const Pack ratio = pressure * softness;
        return ratio + sqrt(1 + ratio * ratio);
    }

    // Each point's G, or while imaging its M. Not in the constructor, which holds Python's lock.
    [[gnu::noinline]] void find_frames() const {
        frames_ = new Tensor[block_.padded() / W * Q];
        for (Index first = 0; first < block_.count; first += W) {
            const Group<E> group(block_, first);
            Pack x[S][3] = {}, w[S][3], pressures[M], volume;
            read<true, false>(group, nullptr, x, pressures);
            if (prestrain_) read<false, true>(group, prestrain_, w, pressures);
            const Pack softness = softness_of(group, volume);
            for (int q = 0; q < Q; ++q) {
                const Point<E, S> point(block_, group, q);
                const long at = long(first) / W * Q + q;
                Tensor B, unmoving;
                gradient<1>(x, point.dN, B);
                crossed_ |= any(~(inverse(B, unmoving) > 0));
                if (imaging_) {
                    copy(unmoving, frames_[at]);
                } else if (prestrain_) {
                    gradient<1>(w, point.dN, B);
                    prestrain(unmoving, axes_[at], volume_ratio(at_point(pressures, q), softness), B, frames_[at]);
                } else {
                    multiply(unmoving, axes_[at], frames_[at]);
                }
            }
        }
    }

    template <Need need>
    void add(const double* state, Residual& residual, bool outputs, double* blocks = nullptr,
             Condensed<E>* condensed = nullptr) const {
        if (axes_ && !frames_) find_frames();
        residual.inverted |= crossed_;
        TwoSets parameter;
        for (Pack* set : parameter) material_.parameters.fill_constants(set);
        for (Index first = 0; first < block_.count; first += W)
            add_group<need>(first, state, parameter, residual, outputs, blocks, condensed);
    }

    // The nodes' positions plus the state, or one of the two. They are relative to the first node, so
    // that far from the origin no digits are lost.
    template <bool placed, bool moved>
    [[gnu::always_inline]] void read(const Group<E>& group, const double* state, Pack (&x)[S][3],
                                     Pack (&pressures)[M]) const {
        for (int l = 0; l < W; ++l) {
            const long origin = 3L * group.nodes[l][0];
            for (int a = 0; a < A; ++a)
                for (int i = 0; i < 3; ++i) {
                    const long at = 3L * group.nodes[l][a] + i;
                    const double position = placed ? positions_[at] - positions_[origin + i] : 0;
                    x[a][i][l] = !moved   ? position
                                 : placed ? position + (state[at] - state[origin + i])
                                          : state[at] - state[origin + i];
                }
            if constexpr (moved) {
                const Index* own = own_ + long(N) * group.element[l];
                for (int m = 0; m < M; ++m) pressures[m][l] = state[own[m]];
                for (int m = M; m < N; ++m) x[S - 1][m - M][l] = state[own[m]];
            }
        }
    }

    // How far a bubble's spring is stretched, of which a part may be the prestrain's.
    Pack bubble(const Group<E>& group, const Pack (&x)[S][3], int i) const {
        Pack before{};
        for (int l = 0; prestrain_ && l < W; ++l) before[l] = prestrain_[own_[long(N) * group.element[l] + M + i]];
        return x[S - 1][i] + before;
    }

    // One over the element's mean bulk modulus. `reference` becomes its volume.
    [[gnu::always_inline]] Pack softness_of(const Group<E>& group, Pack& reference) const {
        const double* weights = block_.weights + long(group.first) * Q;
        Pack bulk = reference = Pack{};
        for (int q = 0; q < Q; ++q) {
            Pack modulus = splat(material_.bulk.constant);
            if (const double* values = material_.bulk.values)
                for (int l = 0; l < W; ++l) modulus[l] = values[group.first_point[l] + q];
            reference += load(weights + q * W);
            bulk += load(weights + q * W) * modulus;
        }
        return reference / bulk;
    }

    template <Need need>
    void add_group(Index first, const double* state, TwoSets& parameter, Residual& residual, bool outputs,
                   [[maybe_unused]] double* blocks, [[maybe_unused]] Condensed<E>* condensed) const {
        const Group<E> group(block_, first);
        material_.parameters.fetch_points(group.first_point[W - 1] + Q, W * Q);  // likely the next group's
        Pack x[S][3], pressures[M], reference;
        imaging_ ? read<false, true>(group, state, x, pressures) : read<true, true>(group, state, x, pressures);
        const Pack softness = softness_of(group, reference);
        const Tensor *frames = nullptr, *axes = nullptr;
        if (axes_) frames = frames_ + long(first) / W * Q, axes = axes_ + long(first) / W * Q, reference = Pack{};
        Pack thetas[Q];
        for (int q = 0; q < Q; ++q)
            thetas[q] = M > 1 || q == 0 ? volume_ratio(at_point(pressures, q), softness) : thetas[0];

        // The tangent's points are too large to be kept, and have enough to overlap in themselves.
        constexpr int B = need == Need::tangent ? 1 : Q;
        Tensor F[B], imaged[B];
        Pack swelling[B] = {};
        PointState points[B];
        Strained strained[B];
        Response law[B];
        const auto respond_from = [&](int from) {
            for (int b = 0; b < B; ++b) gradient<1>(x, Point<E, S>(block_, group, from + b).dN, F[b]);
            for (int b = 0, q = from; imaging_ && b < B; ++b, ++q)
                swelling[b] = prestrain(frames[q], axes[q], thetas[q], F[b], imaged[b]) - log(thetas[q]);
            for (int b = 0; frames && !imaging_ && b < B; ++b) multiply(F[b], frames[from + b], F[b]);
            for (int b = 0; b < B; ++b) find_strain(F[b], points[b]);
            for (int b = 0; b < B; ++b) remove_volume(points[b], strained[b]);
            respond<need>(group, from, strained, parameter, residual.rough, law);
        };

        Pack force[S][3], excess[M] = {}, surplus[M] = {}, strain{};
        Pack dilation[M][S][3], compliance[M][M], K[S][S][3][3], flux[Q][3][3];
        if constexpr (need == Need::tangent) {
            __builtin_memset(dilation, 0, sizeof dilation);
            __builtin_memset(compliance, 0, sizeof compliance);
            __builtin_memset(K, 0, sizeof K);
        }
        for (int q = 0; q < Q; ++q) {
            const int b = q % B;
            if (b == 0) respond_from(q);
            const Point<E, S> point(block_, group, q);
            const Tensor* G = !frames ? nullptr : imaging_ ? &imaged[b] : &frames[q];
            const Pack weight = G ? point.weight / determinant(*G) : point.weight;
            const Pack pressure = at_point(pressures, q), theta = thetas[q];
            point.fetch_next(block_);
            if (frames) fetch(std::uintptr_t(frames + q) + Q * sizeof(Tensor), sizeof(Tensor));
            if (imaging_) fetch(std::uintptr_t(axes + q) + Q * sizeof(Tensor), sizeof(Tensor));

            PointState& s = points[b];
            find_stress<need>(F[b], strained[b], law[b], pressure, s);
            residual.inverted |= any(~(s.J > 0));
            const Pack error = imaging_ ? s.J * swelling[b] : s.J - theta;
            for (int m = 0; m < M; ++m) excess[m] += mode(q, m) * weight * error;
            strain += weight * (contract(s.C, s.C) - 2 * (s.C[0] + s.C[1] + s.C[2]) + 3);
            for (int n = 0; n < 9; ++n) flux[q][n / 3][n % 3] = weight * s.piola[n / 3][n % 3];
            if (G) multiply<false, true>(flux[q], *G, flux[q]), reference += imaging_ ? weight * s.J : weight;

            if constexpr (need == Need::tangent) {
                Pack dN[S][3];
                if (frames) turn_gradients(point.dN, frames[q], dN);
                for (int n = 0; !frames && n < 3 * S; ++n) dN[n / 3][n % 3] = point.dN[n / 3][n % 3];
                if (imaging_) {
                    Tensor H;
                    gradient<1>(x, dN, H);
                    by_prestrain(H, axes[q], theta, F[b], s);
                }
                const Pack ratio = pressure * softness, exact = weight * softness * theta / sqrt(1 + ratio * ratio);
                const Pack yielding = max(exact, weight * least_softness(s, pressure));
                for (int m = 0; m < M; ++m) {
                    surplus[m] += yielding > exact ? mode(q, m) * (yielding - exact) : Pack{};
                    add_divergence(s.cof, dN, mode(q, m) * weight, dilation[m]);
                    for (int n = 0; n < M; ++n) compliance[m][n] += mode(q, m) * mode(q, n) * yielding;
                }
                add_stiffness(s.tangent, dN, weight, K);
            }
        }
        divergence(block_, group, flux, force);
        if constexpr (need == Need::stress) {
            if (residual.stresses) watch(F, points, residual);
            for (int q = 0; outputs && q < Q; ++q) write(F[q], points[q], Point<E, S>(block_, group, q).number);
            if (outputs && pulse_strain_) write_pulse(group, x);
            if (outputs && energy_) {
                // By a call of its own, so that the stress has the same bits whether this is wanted or not.
                respond<Need::energy>(group, 0, strained, parameter, residual.rough, law);
                for (int q = 0; q < Q; ++q) {
                    const Pack energy =
                        law[q].energy + 0.25 / softness * (thetas[q] * thetas[q] - 1 - 2 * log(thetas[q]));
                    for (int l = 0; l < W; ++l) energy_[group.first_point[l] + q] = energy[l];
                }
            }
        }
        for (int i = 0; i < 3 * E::bubbles; ++i) {
            force[S - 1][i] += springs_[first / W] * bubble(group, x, i);
            if constexpr (need == Need::tangent) K[S - 1][S - 1][i][i] += springs_[first / W];
        }

        scatter(group, force, residual);
        const Pack per_volume = 1 / reference, strain_squared = 0.25 * strain * per_volume;
        for (int m = 0; m < M; ++m) excess[m] *= per_volume;
        for (int l = 0; l < group.used; ++l) {
            const Index* own = own_ + long(N) * group.element[l];
            for (int m = 0; m < M; ++m) residual.values[own[m]] = excess[m][l];
            for (int m = M; m < N; ++m) residual.values[own[m]] = force[S - 1][m - M][l];
            residual.strain_squared += strain_squared[l];
        }

        if constexpr (need == Need::tangent) {
            condensed->eliminate(group, own_, dilation, compliance, surplus, reference, K);
            scatter(group, block_.slots, K, blocks);
        }
    }

    // The law at B points from `from` on.
    template <Need need, int B>
    void respond(const Group<E>& group, int from, const Strained (&strained)[B], TwoSets& parameter, bool rough,
                 Response (&law)[B]) const {
        const auto site = [&](int b) -> Site {
            material_.parameters.gather(Point<E, S>(block_, group, from + b).number, parameter[b % 2]);
            return {strained[b].isochoric, parameter[b % 2], law[b]};
        };
        int b = 0;
        if constexpr (need != Need::tangent)
            if (const RespondRoughly roughly = rough ? material_.law.roughly[int(need)] : nullptr)
                while (b + 1 < B && roughly(site(b), site(b + 1), material_.table)) b += 2;
        for (; b < B; ++b) {
            const Site at = site(b);
            material_.law.respond[int(need)](at.C, at.parameter, material_.table, at.out);
        }
    }

    // J times the Cauchy stress.
    static Pack kirchhoff(const Tensor& F, const PointState& s, int v) {
        return dot(s.piola[row_of[v]], F[column_of[v]]);
    }

    static void watch(const Tensor (&F)[Q], const PointState (&points)[Q], Residual& residual) {
        Floats change{}, peak{};
        float* last = residual.stresses;
        for (int q = 0; q < Q; ++q)
            for (int v = 0; v < 6; v += 2, last += 2 * W) {
                Floats before, now = narrowed(kirchhoff(F[q], points[q], v), kirchhoff(F[q], points[q], v + 1));
                __builtin_memcpy(&before, last, sizeof before);
                __builtin_memcpy(last, &now, sizeof now);
                change = max(abs(now - before), change), peak = max(abs(now), peak);
            }
        residual.stresses = last;
        for (int l = 0; l < 2 * W; ++l) {
            residual.change = change[l] > residual.change ? change[l] : residual.change;
            residual.peak = peak[l] > residual.peak ? peak[l] : residual.peak;
        }
    }

    static void put(const Symmetric& tensor, const Index (&point)[W], double* to) {
        for (int l = 0; l < W; ++l)
            for (int v = 0; v < 6; ++v) to[6L * point[l] + v] = tensor[v][l];
    }

    [[gnu::noinline]] void write_pulse(const Group<E>& group, const Pack (&x)[S][3]) const {
        Pack image[S][3] = {}, unused[M];
        read<true, false>(group, nullptr, image, unused);
        for (int q = 0; q < Q; ++q) {
            const Point<E, S> point(block_, group, q);
            Tensor from, to;
            Symmetric strain;
            gradient<1>(image, point.dN, from), gradient<1>(x, point.dN, to);
            strain_between(from, to, strain);
            put(strain, point.number, pulse_strain_);
        }
    }

    void write(const Tensor& F, const PointState& s, const Index (&point)[W]) const {
        Symmetric stress, other;
        const Pack per_volume = 1 / s.J;
        for (int v = 0; v < 6; ++v) stress[v] = per_volume * kirchhoff(F, s, v);
        if (stress_) put(stress, point, stress_);
        Tensor e, traction;
        convected_axes(F, s.cof, e);
        for (int a = 0; a < 3; ++a)
            for (int i = 0; i < 3; ++i)
                traction[a][i] = dot({stress[voigt[i][0]], stress[voigt[i][1]], stress[voigt[i][2]]}, e[a]);
        for (int v = 0; v < 6; ++v) other[v] = dot(e[row_of[v]], traction[column_of[v]]);
        put(other, point, material_stress_);
        for (int v = 0; v < 6; ++v) other[v] = 0.5 * (s.C[v] - (v < 3 ? 1.0 : 0.0));
        put(other, point, strain_);
    }

    Block<E, S> block_;
    Material material_;
    const Index* own_;         // (element, N): the places of its pressures and its bubble in the state
    const double* modes_;      // (point, M): the shapes of the pressures
    const double* positions_;  // (node, 3), undeformed
    const Tensor* axes_;       // (group, point); null if the mesh's gradients serve as they are
    const double* prestrain_;  // the state that imaging found, or null
    const bool imaging_;
    double *stress_, *material_stress_, *strain_;  // (point, 6); the last two along the material axes
    double *pulse_strain_, *energy_;               // these and the stress are null unless they are wanted
    mutable Tensor* frames_ = nullptr;             // (group, point)
    mutable bool crossed_ = false;                 // the sample's own shape has an inverted element
    Pack* springs_ = nullptr;                      // (group)
};

inline Term* make_solid(Arguments& given) { return for_element<Solid>(given); }

}  // namespace hpcuq::HPCUQ_ISA
