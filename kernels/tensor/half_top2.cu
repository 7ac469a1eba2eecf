// The float16 pass: each listed row's best and second-best score, and a lower bound for each group
// that it meets. A row may be in many items, and in several launches; atomics join their results.
#include "group_bounds.cuh"
#include "tile_pass.cuh"

struct RankPass {
    const Rounding* roundings;
    Half* bounds;
    i64 line;
    u64* bests;
    u32* second_bests;
    HalfMargin margin;
    u32 row;
    bool real;
    Rounding rounding;
    BestKeys keys;
    int best_tile, group_best;
    struct {
        bool real;
        u32 row, second;
        u64 best, earlier;
    } sent;

    DEVICE void begin(u32 own_row, bool is_real) {
        row = own_row;
        real = is_real;
        rounding = roundings[row];
        keys = BestKeys::none();
        group_best = NO_KEY;
    }

    template <class StartAt>
    DEVICE void take(const TileProducts<float>& products, StartAt start_at, int tile) {
        SlotValues row_starts;
        row_starts.share(rounding.start);
        BestKeys slots[4];
#pragma unroll
        for (int slot = 0; slot < 4; ++slot)
            slots[slot] = rank_slot(products, slot, start_at, row_starts.at[slot]);
        const BestKeys found = keys_to_owner(slots);
        if (found.best < keys.best) best_tile = tile;
        keys = BestKeys::merge(keys, found);
        group_best = min(group_best, found.best);
    }

    DEVICE void end_group(int group) {
        const float lower = margin.lower(score_at_least(group_best), rounding);
        if (real) bounds[group * line + row].bits = stored_bound(lower);
        group_best = NO_KEY;
    }

    // The atomic's answer is used one item later, so that nothing waits for it.
    DEVICE void end() {
        finish();
        sent = {real, row, (u32)max(keys.second, 0)};
        const u32 position = best_tile * TILE_CENTERS + (keys.best & KEY_COLUMN);
        sent.best = (u64)max(keys.best, 0) << 32 | position;
        if (real) sent.earlier = atomicMin(&bests[row], sent.best);
    }

    // Whichever of two centers loses is a second best, in any order of arrival. A dense pass may
    // bring the same center again.
    DEVICE void finish() {
        if (!sent.real) return;
        const bool is_repeat = (u32)sent.earlier == (u32)sent.best;
        const u32 loser = is_repeat ? ~0u : (u32)(max(sent.earlier, sent.best) >> 32);
        atomicMin(&second_bests[sent.row], min(sent.second, loser));
    }
};

extern "C" __global__ void __launch_bounds__(TILE_THREADS, 1) half_top2(
    const u8* __restrict__ half_rows,            // (n, half_bytes)
    const Rounding* __restrict__ row_roundings,  // (n,)
    i64 n, int d,
    const u8* __restrict__ half_centers,         // (center_bytes,)
    const float* __restrict__ half_starts,       // (padded_k,)
    const CenterSummary* __restrict__ summary,   // (1,)
    int padded_k, int groups, int group_size, int dense_centers,
    const ListSize* __restrict__ size,           // (1,)
    u32 room,
    const Item* __restrict__ items,              // (room,)
    const u16* __restrict__ offsets,             // (room, TILE_ROWS)
    u64* bests,                                  // (n,) all ones before a pass
    u32* second_bests,                           // (n,) keys, all ones before a pass
    Half* __restrict__ bounds,                   // (groups, padded n)
    const int* OPTIONAL skip                     // (1,)
) {
    if (halted(skip)) return;
    to_own_problem(row_roundings, n);
    to_own_problem(half_starts, padded_k);
    to_own_problem(bests, n);
    to_own_problem(second_bests, n);
    to_own_problem(bounds, groups * padded_rows(n));
    const TileWork work(half_rows, n, half_bytes(d), half_centers, padded_k, group_size,
                        dense_centers, size, room, items, offsets);
    const HalfMargin margin(summary[blockIdx.y].half_residual, half_bytes(d) / 2);
    run_pass(work, half_starts,
             RankPass{row_roundings, bounds, padded_rows(n), bests, second_bests, margin});
}
