// The int8 pass: a lower bound for each listed row and group, from the group's lowest score.
//
// Integer products are exact, and no index is kept, so a score costs one instruction. The pass
// stands aside when it would leave too much for the float16 pass.
#include "group_bounds.cuh"
#include "tile_pass.cuh"

struct BoundPass {
    const Int8Rounding* roundings;
    Half* bounds;
    i64 line;
    Int8Margin margin;
    u32 row;
    bool real;
    Int8Rounding rounding;
    int lowest[4];

    DEVICE void begin(u32 own_row, bool is_real) {
        row = own_row;
        real = is_real;
        rounding = roundings[row];
        reset();
    }

    DEVICE void reset() {
#pragma unroll
        for (int slot = 0; slot < 4; ++slot) lowest[slot] = 0x7fffffff;
    }

    template <class StartAt>
    DEVICE void take(const TileProducts<int>& products, StartAt start_at, int) {
#pragma unroll
        for (int i = 0; i < TILE_CENTERS / 4; ++i)
#pragma unroll
            for (int slot = 0; slot < 4; ++slot)
                lowest[slot] = __viaddmin_s32(products.of(slot, i), start_at(i), lowest[slot]);
    }

    DEVICE void end_group(int group) {
        const int score = merge_to_owner(lowest, [](int a, int b) { return min(a, b); });
        if (real) bounds[group * line + row].bits = stored_bound(margin.lower(score, rounding));
        reset();
    }

    DEVICE void end() {}
    DEVICE void finish() {}
};

extern "C" __global__ void __launch_bounds__(TILE_THREADS, 1) int8_bounds(
    const u8* __restrict__ int8_rows,                 // (n, int8_bytes)
    const Int8Rounding* __restrict__ int8_roundings,  // (n,)
    i64 n, int d,
    const u8* __restrict__ int8_centers,              // (center_bytes,)
    const int* __restrict__ int8_starts,              // (padded_k,)
    const CenterSummary* __restrict__ summary,        // (1,)
    int padded_k, int groups, int group_size, int dense_centers,
    const ListSize* __restrict__ size,                // (1,)
    u32 room,
    const Item* __restrict__ items,                   // (room,)
    const u16* __restrict__ offsets,                  // (room, TILE_ROWS)
    const u64* __restrict__ survivors,                // (1,)
    Half* __restrict__ bounds,                        // (groups, padded n)
    const int* OPTIONAL skip                          // (1,)
) {
    if (halted(skip) || !int8_pays(size[blockIdx.y], room, n * groups, survivors[blockIdx.y]))
        return;
    to_own_problem(int8_roundings, n);
    to_own_problem(int8_starts, padded_k);
    to_own_problem(bounds, groups * padded_rows(n));
    const TileWork work(int8_rows, n, int8_bytes(d), int8_centers, padded_k, group_size,
                        dense_centers, size, room, items, offsets);
    const Int8Margin margin = {summary[blockIdx.y].int8_residual, summary[blockIdx.y].int8_step};
    run_pass(work, int8_starts, BoundPass{int8_roundings, bounds, padded_rows(n), margin});
}
