// quotients[row][column] = rows[row][column] / sqrt(squares[row]), in double and then rounded to the
// output type. A team of lanes takes a row.
#include "rows.cuh"

constexpr int DIVIDING_LANES = 16;

extern "C" __global__ void __launch_bounds__(256) divide_rows(
    const Row* __restrict__ rows,        // (n, d)
    i64 n, int d,
    const double* __restrict__ squares,  // (n, 1)
    OUTPUT_TYPE* __restrict__ quotients  // (n, d)
) {
    for (i64 row = grid_thread() / DIVIDING_LANES; row < n;
         row += grid_threads() / DIVIDING_LANES) {
        const double length = sqrt(squares[row]);
#pragma unroll 4
        for (i64 cell = row * d + threadIdx.x % DIVIDING_LANES; cell < (row + 1) * d;
             cell += DIVIDING_LANES)
            quotients[cell] = (OUTPUT_TYPE)((double)widen(rows[cell]) / length);
    }
}
