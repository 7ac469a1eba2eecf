// A problem's values for normalization.cuh, from a fixed sample of its rows.
//
// One block takes a problem: first a thread for each column, then a warp for each sampled row.
#include "rows.cuh"
#include "select.cuh"

constexpr int NORMALIZATION_ROWS = 512;
constexpr int ORIGIN_ROWS = 63;
// Normalized coordinates reach 2^4 to 2^5: float16 then reaches far above them and far below.
constexpr int EDGE_EXPONENT = 5;
// All other rows lie wholly inside the int8 grid. A larger box would make the grid coarser for all
// rows, and clamping a few values only loosens a few bounds.
constexpr double SHARE_OUTSIDE = 1 - 0.85;

extern "C" __global__ void __launch_bounds__(NORMALIZATION_ROWS) measure_normalization(
    const Row* __restrict__ rows,  // (n, d)
    i64 n, int d,
    int count,                     // of rows to sample
    int shifted,                   // whether the origin moves to the columns' medians
    Wide* normalization            // (d + 2,)
) {
    __shared__ i64 starts[NORMALIZATION_ROWS];
    __shared__ double reaches[NORMALIZATION_ROWS];
    __shared__ double chosen_scale;
    if (blockIdx.x != 0) return;
    to_own_problem(rows, n * d);
    to_own_problem(normalization, d + 2);
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
        const double turns = (i + 1) * 0.6180339887498949;  // as `draws.scattered`
        starts[i] = (i64)((turns - (int)turns) * n) * d;
    }
    __syncthreads();

    const int few = min(count, ORIGIN_ROWS);
    for (int column = threadIdx.x; column < d; column += blockDim.x) {
        const auto value_at = [&](int i) { return (double)widen(rows[starts[i] + column]); };
        normalization[column] = shifted ? (Wide)value_of_rank(value_at, few, (few - 1) / 2) : 0;
    }
    __syncthreads();

    for (int i = warp_number(); i < count; i += blockDim.x / 32) {
        double reach = 0;
        for (int column = lane_number(); column < d; column += 32) {
            const double value = widen(rows[starts[i] + column]);
            reach = max(reach, fabs(value - normalization[column]));
        }
        reach = team_max<32>(reach);
        if (lane_number() == 0) reaches[i] = reach;
    }
    __syncthreads();

    // A thread ranks a row. As bits, even NaNs are in an order, so exactly one has the wanted rank.
    const int own = threadIdx.x;
    double edge = reaches[min(own, count - 1)];
    int away = 0, rank = 0;  // rows at the origin say nothing about the scale
#pragma unroll 8
    for (int i = 0; i < count; ++i) {
        const i64 other = __double_as_longlong(reaches[i]), bits = __double_as_longlong(edge);
        away += other != 0;
        rank += other < bits || (other == bits && i < own);
    }
    if (own < count && rank == count - 1 - (int)(SHARE_OUTSIDE * away)) {
        if (!(edge > 0)) edge = 1;
        // Above 2^480 the margins would no longer cover the defining distance's underflow.
        constexpr int LIMIT = sizeof(Wide) == 4 ? 126 : 480;
        const int exponent = (int)(__double_as_longlong(edge) >> 52) - 1022;
        const int power = min(max(EDGE_EXPONENT - exponent, -LIMIT), LIMIT);
        chosen_scale = __longlong_as_double((i64)(1023 + power) << 52);
        normalization[d] = (Wide)chosen_scale;
        normalization[d + 1] = (Wide)(127 / min(max(edge * chosen_scale, 0x1p-10), 0x1p14));
    }
    __syncthreads();

    constexpr double LARGEST = sizeof(Wide) == 4 ? 0x1.fffffep127 : 0x1.fffffffffffffp1023;
    for (int column = threadIdx.x; column < d; column += blockDim.x) {
        const double shift = normalization[column] * chosen_scale;
        normalization[column] = (Wide)min(max(shift, -LARGEST), LARGEST);
    }
}
