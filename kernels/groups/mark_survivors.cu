// After each row's best group is scored in float16: marks the other groups whose int8 bounds do not
// exceed the distance to the best center found. Only they can hold a nearer one.
#include "group_bounds.cuh"

extern "C" __global__ void __launch_bounds__(128, 6) mark_survivors(
    i64 n, int d, int padded_k, int groups, int group_size,
    const Rounding* __restrict__ row_roundings,     // (n,)
    const Rounding* __restrict__ center_roundings,  // (padded_k,)
    const CenterSummary* __restrict__ summary,      // (1,)
    const u64* __restrict__ bests,                  // (n,)
    const Half* __restrict__ bounds,                // (groups, padded n)
    u64* __restrict__ masks,                        // (groups, padded n / 64)
    const ListSize* __restrict__ int8_size,         // (1,)
    const ListSize* __restrict__ best_size,         // (1,)
    u32 room,
    const u64* __restrict__ survivors,              // (1,)
    const int* OPTIONAL skip                        // (1,)
) {
    if (halted(skip)) return;
    to_own_problem(row_roundings, n);
    to_own_problem(center_roundings, padded_k);
    to_own_problem(bests, n);
    const HalfMargin margin(summary[blockIdx.y].half_residual, half_bytes(d) / 2);
    // Otherwise the float16 pass has already scored all that matters.
    const bool needed = best_size[blockIdx.y].items <= room &&
                        int8_pays(int8_size[blockIdx.y], room, n * groups, survivors[blockIdx.y]);

    for_each_octet(n, groups, bounds, masks, [&](const Octet& octet) {
        float reaches[8] = {};
        int scored_groups[8] = {};
        u32 rows = 0;
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            const u64 best = needed && octet.row(i) < n ? bests[octet.row(i)] : NOT_SCORED;
            if (best == NOT_SCORED) continue;
            rows |= 1 << i;
            scored_groups[i] = (u32)best / group_size;
            reaches[i] = margin.upper(score_at_most(best >> 32), row_roundings[octet.row(i)],
                                      center_roundings[(u32)best]);
        }
        octet.mark_within(rows, reaches);
#pragma unroll
        for (int i = 0; i < 8; ++i)
            if (rows >> i & 1) octet.mask_of(scored_groups[i]) &= ~(1 << i);
    });
}
