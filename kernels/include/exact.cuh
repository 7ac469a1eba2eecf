// The defining distance, or minus the defining product: float64 terms, added in column order.
#pragma once
#include "rows.cuh"

DEVICE double squared_difference(double a, double b) { return (a - b) * (a - b); }

struct SquaredDifference {
    static DEVICE double of(double a, double b) { return squared_difference(a, b); }
};

struct NegatedProduct {
    static DEVICE double of(double a, double b) { return -(a * b); }
};

template <class Term = SquaredDifference, class Center>
DEVICE double exact_distance(const Row* row, const Center* center, int d) {
    double total = 0;
#pragma unroll 4
    for (int column = 0; column < d; ++column)
        total += Term::of(widen(row[column]), center[column]);
    return total;
}

// The nearest center offered, the lowest on a tie.
struct Nearest {
    double distance = DOUBLE_INFINITY;
    int center = 0x7fffffff;

    DEVICE void offer(double other_distance, int other) {
        if (other_distance < distance || (other_distance == distance && other < center)) {
            distance = other_distance;
            center = other;
        }
    }

    template <int LANES>
    DEVICE void share_in_team() {
#pragma unroll
        for (int offset = LANES / 2; offset > 0; offset /= 2) {
            const double other_distance = __shfl_xor_sync(ALL_LANES, distance, offset);
            offer(other_distance, __shfl_xor_sync(ALL_LANES, center, offset));
        }
    }
};

// One warp's shared memory for measuring 32 unrelated pairs of a row and a center.
struct PairScratch {
    i64 row_starts[32], center_starts[32];
    double squares[32][17];

    // Each lane names a pair and gets its distance. Half warps read 16 columns of a pair together,
    // and then each lane adds up its own pair in order.
    template <int IN_FLIGHT = 16, class Term = SquaredDifference, class Center>
    DEVICE double measure(const Row* rows, const Center* centers, int d, i64 row, i64 center) {
        if (d <= 8) return exact_distance<Term>(rows + row * d, centers + center * d, d);
        const int lane = lane_number(), slot = lane % 16, first_pair = lane - slot;
        row_starts[lane] = row * d;
        center_starts[lane] = center * d;
        __syncwarp();
        double total = 0;
        for (int first = 0; first < d; first += 16) {
            const int column = min(first + slot, d - 1);
#pragma unroll 1
            for (int pair = first_pair; pair < first_pair + 16; pair += IN_FLIGHT) {
                double batch[IN_FLIGHT];
#pragma unroll
                for (int i = 0; i < IN_FLIGHT; ++i)
                    batch[i] = Term::of(widen(rows[row_starts[pair + i] + column]),
                                        centers[center_starts[pair + i] + column]);
#pragma unroll
                for (int i = 0; i < IN_FLIGHT; ++i) squares[pair + i][slot] = batch[i];
            }
            __syncwarp();
            for (int i = 0; i < min(16, d - first); ++i) total += squares[lane][i];
            __syncwarp();
        }
        return total;
    }
};

constexpr int EXACT_THREADS = 256;
constexpr int EXACT_ROWS_PER_WARP = 8;

// A block's shared memory for measuring ROWS rows against CENTERS consecutive centers.
template <int CENTERS>
struct ExactTile {
    static constexpr int ROWS = EXACT_THREADS / CENTERS * EXACT_ROWS_PER_WARP;
    static constexpr int SLAB = 16;
    double row_values[ROWS][SLAB];
    double center_values[CENTERS][SLAB + 1];

    static DEVICE int own_center() { return threadIdx.x % CENTERS; }
    static DEVICE int own_first_row() { return threadIdx.x / CENTERS * EXACT_ROWS_PER_WARP; }

    // Each thread gets the distances of its own center to its own rows. `row_at` gives a valid row
    // for each position in the tile. Columns beyond d add zeros, which change nothing.
    template <class Term = SquaredDifference, class RowAt>
    DEVICE void measure(const Row* rows, const double* centers, int d, int k, RowAt row_at,
                        int first_center, double (&totals)[EXACT_ROWS_PER_WARP]) {
        constexpr int STEP = EXACT_THREADS / SLAB;
        const int slot = threadIdx.x % SLAB, line = threadIdx.x / SLAB;
#pragma unroll
        for (int i = 0; i < EXACT_ROWS_PER_WARP; ++i) totals[i] = 0;
        for (int first = 0; first < d; first += SLAB) {
            const int column = first + slot;
            __syncthreads();
            for (int i = line; i < ROWS; i += STEP)
                row_values[i][slot] = column < d ? widen(rows[row_at(i) * d + column]) : 0;
#pragma unroll
            for (int i = 0; i < CENTERS; i += STEP) {
                const i64 center = first_center + line + i;
                const bool real = center < k && column < d;
                center_values[line + i][slot] = real ? centers[center * d + column] : 0;
            }
            __syncthreads();
            if (first_center + own_center() >= k) continue;
#pragma unroll 4
            for (int j = 0; j < min(SLAB, d - first); ++j) {
                const double value = center_values[own_center()][j];
#pragma unroll
                for (int i = 0; i < EXACT_ROWS_PER_WARP; ++i)
                    totals[i] += Term::of(row_values[own_first_row() + i][j], value);
            }
        }
    }
};
