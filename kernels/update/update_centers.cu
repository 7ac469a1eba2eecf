// Moves each center to its mean, and adds up the movement. A thread takes a few coordinates.
#include "means.cuh"

constexpr int UPDATE_COLUMNS = 4;

extern "C" __global__ void __launch_bounds__(256) update_centers(
    const i64* __restrict__ sums,       // (k, limbs, d + 1)
    const double* __restrict__ scales,  // (d,)
    int k, int d, int bits, int limbs, int round_to_float,
    double shift_scale, i64 shift_limit,
    double* __restrict__ centers,       // (k, d)
    i64* OPTIONAL shift,                // (1,) added to
    const int* skip                     // (1,)
) {
    if (halted(skip)) return;
    const MeanRule rule = {d, bits, limbs, round_to_float, shift_limit};
    u64 counted = 0;
    const int team = divide_up(d, UPDATE_COLUMNS);
    for (i64 thread = grid_thread(); thread < (i64)k * team; thread += grid_threads()) {
        const i64 cluster = thread / team;
        counted += rule.update(centers + cluster * d, sums + cluster * limbs * (d + 1),
                               thread - cluster * team, team, scales, shift_scale);
    }
    counted = team_sum<32>(counted);
    if (shift != nullptr && lane_number() == 0 && counted != 0) atomicAdd((u64*)shift, counted);
}
