// errors[i] = distance(rows[numbers[i]], centers[labels[i]])
//
// A warp takes 32 consecutive pairs, one for each lane.
#include "exact.cuh"

extern "C" __global__ void __launch_bounds__(128) squared_distances(
    const Row* __restrict__ rows,              // (any, d)
    i64 n, int d,
    const i64* __restrict__ OPTIONAL numbers,  // (n,) by default the first rows
    const double* __restrict__ centers,        // (k, d)
    const int* __restrict__ labels,            // (n,)
    double* __restrict__ errors                // (n, 1)
) {
    __shared__ PairScratch scratch[4];
    for (i64 i = grid_thread(); i - lane_number() < n; i += grid_threads()) {
        const i64 held = min(i, n - 1), row = numbers != nullptr ? numbers[held] : held;
        const double error = scratch[warp_number()].measure(rows, centers, d, row, labels[held]);
        if (i < n) errors[i] = error;
    }
}
