#include "newton/iterate.hpp"

#include <limits>
#include <list>

#include "newton/anderson.hpp"

namespace hpcuq {
namespace {

constexpr int max_iterations = 100;
constexpr double infinity = std::numeric_limits<double>::infinity();

// When a tangent has stopped serving. A kept one is dear to renew, and an exact one is not.
struct Patience {
    double contraction;  // by which the residual must fall
    int iterations;      // within so many
    double growth;       // that it may show in one step
    int halvings;        // of such a step
    bool remembers;      // the steps before such a one
};
constexpr Patience kept = {0.5, 8, 2, 6, false}, exact = {0.3, 1, 1, 0, false};
// From a body of another shape, it is far too soft in places. Only the past steps tell where.
constexpr Patience borrowed = {0.5, 16, 2, 6, true};
constexpr int downhill_halvings = 30;
// The estimate of the stress's error is not a bound, so it and the residual must stay below these
// shares of the accuracy.
constexpr double estimate_share = 0.16, residual_share = 0.25;
constexpr double least_felt = 1e-9;  // a residual below which rounding may hide a curvature

struct Evaluation {
    Product norm, scale;
    bool wrote = false;           // the outputs
    double change = 0, peak = 0;  // the largest change of a stress since the last, and the largest stress

    double error(const Product& against) const {
        const double squared = norm.over(against);
        return std::isfinite(squared) && against.force < infinity ? std::sqrt(squared) : infinity;
    }
};

// An unloaded body has no forces to be relative to, and a stiff one rounds coarsely.
bool forces_are_rounding(const Evaluation& at, const Tangent& tangent, const double* origin, const Vector& state) {
    constexpr double rounding = 1e-15;
    double floor = tangent.sensitivity(origin);
    // A state that has run away rounds so coarsely that any residual would pass.
    if (at.error(at.scale) <= 1e-5) floor = std::max(floor, tangent.sensitivity(state.data()));
    return std::sqrt(at.norm.force) <= rounding * floor && floor < infinity;
}

bool step_is_rounding(const Evaluation& at, const Vector& step, std::size_t n, double length) {
    constexpr double rounding = 1e-14;
    return dot(step.data(), step.data(), n) <= n * std::pow(rounding * length, 2) &&
           at.norm.volume <= (step.size() - n) * rounding * rounding;
}

// One attempt at a time. It stops whenever it needs a correction, which the caller then provides.
class Iteration {
public:
    Iteration(const Tangent& tangent, const Method& method)
        : tangent_(tangent),
          method_(method),
          n_(tangent.layout().moving),
          size_(tangent.layout().size),
          state_(size_),
          trial_(size_),
          residual_(size_),
          step_(size_),
          anderson_(n_, size_),
          softened_(method.downhill ? 1 : tangent.softened()) {}

    Tangent::Side side() {
        if (!attempt_->transfer.each) return {residual_.data(), step_.data()};
        works_ = attempt_->transfer.forces(tangent_, residual_.data(), trial_.data());
        return {trial_.data(), trial_.data()};
    }

    // This and the next return whether a correction is needed.
    bool begin(Attempt& attempt) {
        attempt_ = &attempt;
        attempt.outcome = {false, 1, infinity, infinity};
        patience_ = method_.downhill ? exact : attempt.transfer.each ? borrowed : kept;
        if (method_.accuracy) stresses_.resize(attempt.problem->watched());
        std::copy_n(attempt.state, size_, state_.begin());
        anderson_.forget();
        steps_ = waited_ = 0, watching_ = false, gain_ = 0, contraction_ = 0.1, volume_weight_ = 1,
        limit_ = method_.tolerance;
        first_ = least_ = milestone_ = now_ = evaluate(state_);
        return now_.error(now_.scale) < infinity && goes_on();
    }

    bool take_step() {
        if (attempt_->transfer.each) attempt_->transfer.motion(tangent_, works_, trial_.data(), step_.data());
        if (softened_ > 1 && balanced(now_, state_)) {
            if (pressures_are_found()) return end(true);
            if (volume_weight_ == 1) volume_weight_ = softened_ * softened_, waited_ = 0;
        }
        const Product scale = weighted(now_);
        Outcome& outcome = attempt_->outcome;
        const double error = now_.error(scale), plain = now_.error(now_.scale);
        const bool last_digits = step_is_rounding(now_, step_, n_, method_.length);
        anderson_.add(residual_, now_.scale, state_, step_);
        anderson_.mix(scale, trial_);

        // Downhill the residual may grow, as long as the step does not overshoot the least energy.
        const bool downhill = method_.downhill && steps_ == 0 && !last_digits;
        const double slope = downhill ? std::abs(dot(step_.data(), residual_.data(), n_)) : 0;
        const auto overshoots = [&](const Evaluation& at) {
            if (!downhill) return at.error(scale) > patience_.growth * error;
            if (at.error(scale) == infinity) return true;
            // A step that restores the volume may have to go uphill.
            if (n_ < size_ && at.error(scale) < error) return false;
            return !(dot(step_.data(), residual_.data(), n_) <= 0.5 * slope || balanced(at, trial_));
        };

        // The stress is watched over the last few steps.
        watching_ |= !stresses_.empty() && contraction_ * plain < 30 * method_.accuracy;
        // A step that may well be the last writes the outputs, which saves a pass over the mesh.
        const bool feels = method_.feels && plain > least_felt;
        const double before = feels ? work() : 0;
        Evaluation next = evaluate(trial_, contraction_ * plain < 2 * limit_);
        ++outcome.evaluations;
        if (feels && next.error(scale) < infinity)
            outcome.firmness = std::min(outcome.firmness, (work() - before) / std::abs(before));
        // Such a step moves nothing, but it may still mend the pressures.
        if (last_digits && !(next.error(scale) < 0.5 * error)) {
            now_.wrote = false;
            return end(true);
        }
        int halvings = 0;
        for (; overshoots(next) && halvings < (downhill ? downhill_halvings : patience_.halvings); ++halvings) {
            for (std::size_t i = 0; i < size_; ++i) trial_[i] = 0.5 * (trial_[i] + state_[i]);
            next = evaluate(trial_);
            ++outcome.evaluations;
        }
        if (overshoots(next)) {
            now_.wrote = false;
            return !downhill && give_up();
        }
        if (halvings && !patience_.remembers) anderson_.forget();
        if (!halvings && now_.peak > 0 && next.peak > 0) set_limit(next.change / next.peak / plain);

        state_.swap(trial_);
        now_ = next, ++steps_;
        const double left = now_.error(weighted(now_));
        contraction_ = left / error;
        if (downhill || left < least_.error(weighted(now_))) {
            least_ = now_;
            std::copy(state_.begin(), state_.end(), attempt_->state);
        }
        if (left < patience_.contraction * milestone_.error(weighted(now_))) milestone_ = now_, waited_ = 0;
        return goes_on();
    }

private:
    Evaluation evaluate(const Vector& state, bool outputs = false) {
        const Problem& problem = *attempt_->problem;
        float* watched = watching_ ? stresses_.data() : nullptr;
        const Residual sums = problem.assemble(state.data(), residual_.data(), outputs, watched, method_.rough);
        if (sums.inverted) return {{infinity, infinity}, {1, 1}};
        double* reactions = attempt_->reactions;
        for (Index i : problem.layout->fixed) *reactions++ = residual_[i], residual_[i] = 0;
        const double least_strain = 1e-10 * std::max<double>(size_ - n_, 1);
        return {product(residual_.data(), residual_.data(), n_, size_),
                {sums.force_squared + 1e-200, std::max(sums.strain_squared, least_strain)},
                outputs || !problem.has_outputs,
                sums.change,
                sums.peak};
    }

    // Of the forces that were last evaluated, along the trial step.
    double work() const {
        double part[4] = {};
        for (std::size_t i = 0; i < n_; ++i) part[i % 4] += (trial_[i] - state_[i]) * residual_[i];
        return (part[0] + part[1]) + (part[2] + part[3]);
    }

    // A step changes the stress by about the error that it had. That over the residual is the `gain`,
    // which is some 3 in a block and 10 to 20 in a tube. The larger of the last two is taken.
    void set_limit(double gain) {
        const double limit = method_.accuracy / std::max(1 / residual_share, std::max(gain, gain_) / estimate_share);
        limit_ = gain_ ? limit : std::min(limit, method_.tolerance);
        gain_ = gain;
    }

    Product weighted(const Evaluation& at) const { return {at.scale.force, at.scale.volume / volume_weight_}; }

    bool balanced(const Evaluation& at, const Vector& state) const {
        return at.error(at.scale) <= limit_ ||
               (method_.downhill && n_ == size_ && forces_are_rounding(at, tangent_, attempt_->origin, state));
    }

    // A chequerboard of pressures exerts next to no force, and its volume errors are its pressures over
    // the bulk modulus. So the residual hides it, and a softened tangent's step shows only a part.
    bool pressures_are_found() const {
        double step = 0, peak = now_.peak;
        for (std::size_t i = n_; i < size_; ++i)
            step = std::max(step, std::abs(step_[i])), peak = std::max(peak, std::abs(state_[i]));
        return softened_ * step <= (method_.accuracy ? 0.5 * method_.accuracy : 100 * method_.tolerance) * peak;
    }

    bool goes_on() {
        if (softened_ == 1 && balanced(now_, state_)) return end(true);
        return (steps_ < max_iterations && waited_++ < patience_.iterations) || give_up();
    }

    // Rounding may keep it from getting far below the tolerance. That shows in an attempt that gains nothing.
    bool give_up() {
        const Product scale = weighted(now_);
        return end(now_.error(now_.scale) <= method_.tolerance && least_.error(scale) > 0.5 * first_.error(scale));
    }

    bool end(bool converged) {
        if (converged && !now_.wrote) evaluate(state_, true);
        if (converged) std::copy(state_.begin(), state_.end(), attempt_->state);
        attempt_->outcome.converged = converged;
        attempt_->outcome.reduction = converged ? 0 : least_.error(weighted(least_)) / first_.error(weighted(least_));
        return false;
    }

    const Tangent& tangent_;
    const Method& method_;
    const std::size_t n_, size_;
    Vector state_, trial_, residual_, step_;
    std::vector<float> stresses_;  // of the last evaluation
    Anderson anderson_;
    Works works_;
    const double softened_;

    Attempt* attempt_ = nullptr;
    Patience patience_ = kept;
    Evaluation now_, first_, least_, milestone_;
    int steps_ = 0, waited_ = 0;
    bool watching_ = false;
    double limit_ = 0;  // of the relative residual
    double gain_ = 0, contraction_ = 0;
    double volume_weight_ = 1;  // raised once only the pressures are left to be found
};

}  // namespace

void iterate(std::vector<Attempt>& attempts, const Tangent& tangent, Method method) {
    method.rough &= tangent.softened() == 1;  // it would take the noise for an error of the pressures
    std::list<Iteration> busy, idle;
    std::vector<Tangent::Side> sides;
    for (auto next = attempts.begin();;) {
        while (next != attempts.end() && int(busy.size()) < Tangent::lanes()) {
            if (idle.empty()) idle.emplace_back(tangent, method);
            if (idle.front().begin(*next++)) busy.splice(busy.end(), idle, idle.begin());
        }
        if (busy.empty()) return;
        sides.clear();
        for (Iteration& lane : busy) sides.push_back(lane.side());
        tangent.correct(sides, method.rough);
        for (auto lane = busy.begin(); lane != busy.end();) {
            const auto own = lane++;
            if (!own->take_step()) idle.splice(idle.begin(), busy, own);
        }
    }
}

}  // namespace hpcuq
