// Parameters by name. Each is one number, or one for each quadrature point.
#pragma once

#include "laws/limits.hpp"
#include "linalg/simd.hpp"
#include "terms/term.hpp"

// Makes each name an index into the parameters, and the key under which Python gives that one.
#define HPCUQ_PARAMETERS(...)                                                 \
    enum { __VA_ARGS__, parameter_count };                                    \
    static_assert(parameter_count <= max_parameters, "raise max_parameters"); \
    static constexpr const char* parameter_names = #__VA_ARGS__

namespace hpcuq::HPCUQ_ISA {

class Parameters {
public:
    Parameters(Arguments& given, const char* names, long points) {
        while (*names) {
            char name[64] = {};
            for (int n = 0; *names && *names != ',' && n < 63; ++n) name[n] = *names++;
            while (*names == ',' || *names == ' ') ++names;
            each_[count_] = given.parameter(name, points);
            if (each_[count_].values) fields_[field_count_++] = count_;
            ++count_;
        }
    }

    void fill_constants(Pack* to) const {
        for (int i = 0; i < count_; ++i) to[i] = splat(each_[i].constant);
    }

    // Leaves the constants as they are.
    void gather(const Index (&point)[W], Pack* to) const {
        for (int k = 0; k < field_count_; ++k) {
            Pack lanes;
            for (int l = 0; l < W; ++l) lanes[l] = each_[fields_[k]].values[point[l]];
            to[fields_[k]] = lanes;
        }
    }

    void fetch_points(long first, unsigned count) const {
        for (int k = 0; k < field_count_; ++k)
            fetch(std::uintptr_t(each_[fields_[k]].values) + first * sizeof(double), count * sizeof(double));
    }

private:
    int count_ = 0, field_count_ = 0, fields_[max_parameters];  // the fields vary from point to point
    Parameter each_[max_parameters];
};

}  // namespace hpcuq::HPCUQ_ISA
