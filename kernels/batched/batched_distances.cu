// errors[problem, row] = the defining distance to the row's own center. A lane takes a row.
#include "exact.cuh"

extern "C" __global__ void __launch_bounds__(128) batched_distances(
    const Row* __restrict__ rows,             // (count, n, d)
    i64 count, i64 n, int d,
    const double* __restrict__ centers,       // (count, k, d)
    int k,
    const int* __restrict__ OPTIONAL labels,  // (count, n); by default zero
    double* __restrict__ errors               // (count, n)
) {
    __shared__ PairScratch scratch[4];
    for (i64 row = grid_thread(); row - lane_number() < count * n; row += grid_threads()) {
        const i64 held = min(row, count * n - 1);
        const i64 center = held / n * k + (labels != nullptr ? labels[held] : 0);
        const double error = scratch[warp_number()].measure(rows, centers, d, held, center);
        if (row < count * n) errors[row] = error;
    }
}
