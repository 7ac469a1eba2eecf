// Moves each listed point by its share of the way to a row. A warp takes a point.
#include "rows.cuh"

extern "C" __global__ void __launch_bounds__(256) move_points(
    const Row* rows,                    // (n, d) which may be the points
    int d, i64 count,
    const i64* __restrict__ which,      // (count,) distinct points
    const i64* __restrict__ toward,     // (count,) rows
    const double* __restrict__ shares,  // (count,)
    double* points                      // (m, d)
) {
    for (i64 i = grid_thread() / 32; i < count; i += grid_threads() / 32) {
        const Row* row = rows + toward[i] * d;
        double* point = points + which[i] * d;
        for (int column = lane_number(); column < d; column += 32)
            point[column] += (widen(row[column]) - point[column]) * shares[i];
    }
}
