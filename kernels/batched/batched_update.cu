// Moves each center to its mean, and adds up each problem's movement. A warp takes a cluster.
//
// With `center_edges`, problems differ in k and share their scales.
#include "means.cuh"

DEVICE i64 problem_of(i64 cluster, const i64* center_edges, i64 count) {
    i64 low = 0, high = count;
    while (high - low > 1) {
        const i64 middle = (low + high) / 2;
        if (center_edges[middle] <= cluster) low = middle;
        else high = middle;
    }
    return low;
}

extern "C" __global__ void __launch_bounds__(256) batched_update(
    const i64* __restrict__ sums,             // (count, k, limbs, d + 1)
    const double* __restrict__ scales,        // (count, d)
    i64 count, int k, int d, int bits, int limbs, int round_to_float,
    const i64* __restrict__ OPTIONAL center_edges,  // (count + 1,)
    const double* __restrict__ shift_scales,  // (count,)
    i64 shift_limit,
    double* __restrict__ centers,             // (count, k, d)
    i64* shifts,                              // (count,) added to
    const int* __restrict__ skip              // (count,)
) {
    const MeanRule rule = {d, bits, limbs, round_to_float, shift_limit};
    const bool ragged = center_edges != nullptr;
    const i64 clusters = ragged ? center_edges[count] : count * k;
    for (i64 cluster = grid_thread() / 32; cluster < clusters; cluster += grid_threads() / 32) {
        const i64 problem = ragged ? problem_of(cluster, center_edges, count) : cluster / k;
        const double* own_scales = ragged ? scales : scales + problem * d;
        if (skip[problem]) continue;
        const u64 movement =
            team_sum<32>(rule.update(centers + cluster * d, sums + cluster * limbs * (d + 1),
                                     lane_number(), 32, own_scales, shift_scales[problem]));
        if (lane_number() == 0 && movement != 0) atomicAdd((u64*)shifts + problem, movement);
    }
}
