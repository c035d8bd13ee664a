// The two passes over a tangent's softest modes, (unknown, mode), that newton/transfer.hpp needs.
#pragma once

#include "linalg/panel.hpp"
#include "linalg/simd.hpp"

namespace hpcuq::HPCUQ_ISA {

constexpr int mode_packs = soft_modes / W;

// Scales `count` forces, and finds their work along each mode before and after.
inline void scale_forces(const float* modes, const double* scales, long count, double* forces, Works& works) {
    Pack plain[mode_packs] = {}, scaled[mode_packs] = {};
    for (long i = 0; i < count; ++i, modes += soft_modes) {
        const double before = forces[i], after = forces[i] = scales[i] * before;
        for (int k = 0; k < mode_packs; ++k)
            plain[k] += before * load(modes + k * W), scaled[k] += after * load(modes + k * W);
    }
    for (int k = 0; k < mode_packs; ++k) store(works.plain + k * W, plain[k]), store(works.scaled + k * W, scaled[k]);
}

// Scales the step of those forces, all but its part along the modes.
inline void scale_step(const float* modes, const double* scales, long count, const Works& given, double* step) {
    const Works works = given;  // which the step cannot overlap
    for (long i = 0; i < count; ++i, modes += soft_modes) {
        Pack parts{};
        for (int m = 0; m < soft_modes; m += W)
            parts += load(modes + m) * (scales[i] * load(works.scaled + m) - load(works.plain + m));
        double lanes[W];
        store(lanes, parts);
        for (int half = W / 2; half; half /= 2)
            for (int l = 0; l < half; ++l) lanes[l] += lanes[half + l];
        step[i] = scales[i] * step[i] + lanes[0];
    }
}

}  // namespace hpcuq::HPCUQ_ISA
