// Each column's lowest value, highest value and smallest magnitude above zero.
//
// A block takes up to 256 adjacent columns of every `parts`-th band of rows. A thread stays on one
// column; narrow rows are laid side by side, so that a warp still reads consecutive values.
#include "rows.cuh"

constexpr int RANGE_THREADS = 256;

// An integer that sorts as the value does, and is above zero.
DEVICE u64 sort_key(double value) {
    const u64 bits = __double_as_longlong(value);
    return bits >> 63 ? ~bits : bits | 1ULL << 63;
}

extern "C" __global__ void __launch_bounds__(RANGE_THREADS) ranges(
    const Row* __restrict__ rows,  // (problems, n, d)
    i64 problems, i64 n, int d, int parts,
    u64* __restrict__ keys         // (3, problems, d), zero on entry: of -low, high and -finest
) {
    __shared__ Wide found[3][RANGE_THREADS];
    const int columns = min(d, RANGE_THREADS), band = RANGE_THREADS / columns;
    const int column_tiles = divide_up(d, columns), line = threadIdx.x / columns;
    const i64 items = (i64)column_tiles * parts;
    for (i64 number = blockIdx.x; number < problems * items; number += gridDim.x) {
        const i64 problem = number / items, item = number % items;
        const int column = item % column_tiles * columns + threadIdx.x % columns;
        const Wide infinity = FLOAT_INFINITY;
        Wide low = infinity, high = -infinity, finest = infinity;
        if (line < band && column < d) {
            const i64 step = (i64)parts * band;
            for (i64 row = item / column_tiles * band + line; row < n; row += 8 * step) {
                Row batch[8];
#pragma unroll
                for (int i = 0; i < 8; ++i)
                    batch[i] = rows[(problem * n + min(row + i * step, n - 1)) * d + column];
#pragma unroll
                for (int i = 0; i < 8; ++i) {
                    const Wide value = widen(batch[i]);
                    low = min(low, value);
                    high = max(high, value == value ? value : infinity);
                    finest = min(finest, value != 0 ? max(value, -value) : infinity);
                }
            }
        }
        __syncthreads();
        found[0][threadIdx.x] = -low;
        found[1][threadIdx.x] = high;
        found[2][threadIdx.x] = -finest;
        __syncthreads();
        if (line > 0 || column >= d) continue;
        for (int kind = 0; kind < 3; ++kind) {
            Wide highest = -infinity;
            for (int i = 0; i < band; ++i)
                highest = max(highest, found[kind][i * columns + threadIdx.x]);
            atomicMax(&keys[(kind * problems + problem) * d + column], sort_key(highest));
        }
    }
}
