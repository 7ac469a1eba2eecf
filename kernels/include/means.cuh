// From exact sums to centers.
#pragma once
#include "limbs.cuh"

DEVICE Pair read_sum(const i64* first_limb, int d, int bits, int limbs) {
    Pair total = {0, 0};
    for (int limb = 0; limb < limbs; ++limb) {
        const i64 digit = first_limb[(i64)limb * (d + 1)];
        const double rounded = (double)digit, unit = power_of_two(-bits * (limb + 1));
        const Pair sum = two_sum(total.high, rounded * unit);
        total = two_sum(sum.high, (total.low + sum.low) + (double)(digit - (i64)rounded) * unit);
    }
    return total;
}

DEVICE double quotient(Pair sum, Pair weight) {
    const double first = sum.high / weight.high;
    const Pair product = two_product(first, weight.high);
    const double rest = (((sum.high - product.high) - product.low) + sum.low) - first * weight.low;
    // Dividing zero takes a GPU several times as long.
    const double correction = (rest != 0 ? rest : 1.0) / weight.high;
    return first + (rest != 0 ? correction : rest);
}

// A coordinate's movement, counted as SHIFT_LIMIT in gpukm/backends/base.py describes.
DEVICE u64 count_shift(double movement, double shift_scale, i64 shift_limit) {
    const double step = movement * shift_scale;
    return (u64)min(rint(step * step), 2.0 * shift_limit);
}

struct MeanRule {
    int d, bits, limbs, round_to_float;
    i64 shift_limit;

    // Moves every `step`-th coordinate of a center, from `first` on, to its mean, rounded to the
    // centers' type, and counts that.
    DEVICE u64 update(double* __restrict__ center, const i64* __restrict__ cluster_sums, int first,
                      int step, const double* __restrict__ scales, double shift_scale) const {
        if (!has_weight(cluster_sums, d, limbs)) return 0;
        const Pair weight = read_sum(cluster_sums + d, d, bits, limbs);
        u64 counted = 0;
        for (int column = first; column < d; column += step) {
            const double former = center[column], scale = scales[column];
            double mean = quotient(read_sum(cluster_sums + column, d, bits, limbs), weight) / scale;
            if (round_to_float) mean = (float)mean;
            center[column] = mean;
            counted += count_shift(mean - former, shift_scale, shift_limit);
        }
        return counted;
    }
};
