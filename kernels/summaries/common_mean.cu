// The weighted mean of the clusters' means, measured from one of the centers, and added in NumPy's
// order. A block takes a few columns of one problem: all threads make terms, and one adds a column.
#include "ordered_sums.cuh"

constexpr int MEAN_THREADS = 256;
constexpr int MEAN_COLUMNS = 4;
constexpr int MEAN_CLUSTERS = 512;  // at a time

extern "C" __global__ void __launch_bounds__(MEAN_THREADS) common_mean(
    const double* __restrict__ centers,  // (problems, k, d)
    const double* __restrict__ offsets,  // (problems, k, d)
    const double* __restrict__ weights,  // (problems, k)
    const double* __restrict__ totals,   // (problems,) of the weights
    const u32* __restrict__ origins,     // (problems,)
    i64 problems, int k, int d,
    double* __restrict__ common          // (problems, d)
) {
    __shared__ double terms[MEAN_CLUSTERS][MEAN_COLUMNS], pending[PAIRWISE_DEPTH];
    const int parts = divide_up(d, MEAN_COLUMNS), member = threadIdx.x % MEAN_COLUMNS;
    for (i64 item = blockIdx.x; item < problems * parts; item += gridDim.x) {
        const int column = item % parts * MEAN_COLUMNS + member;
        const i64 problem = item / parts, first = problem * k * d + min(column, d - 1);
        const double origin = centers[first + (i64)min(origins[problem], (u32)k - 1) * d];
        const auto term_at = [&](i64 i) {
            const double share = weights[problem * k + i] / totals[problem];
            return ((centers[first + i * d] - origin) + offsets[first + i * d]) * share;
        };
        const bool adds = threadIdx.x < MEAN_COLUMNS && column < d;
        double sum = 0;
        if (d == 1 && adds) sum = pairwise_sum(term_at, k, pending);  // as NumPy, if adjacent
        for (int start = 0; d > 1 && start < k; start += MEAN_CLUSTERS) {
            const int count = min(k - start, MEAN_CLUSTERS);
            __syncthreads();
#pragma unroll 4
            for (int i = threadIdx.x / MEAN_COLUMNS; i < count; i += MEAN_THREADS / MEAN_COLUMNS)
                terms[i][member] = term_at(start + i);
            __syncthreads();
            if (!adds) continue;
#pragma unroll 16
            for (int i = 0; i < count; ++i) sum += terms[i][member];
        }
        if (adds) common[problem * d + column] = sum;
    }
}
