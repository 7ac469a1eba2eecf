// Labels each scored row whose second-best center is provably farther than its best. The others
// lose their label. Such a row is ambiguous, and is marked for the groups that its bounds leave;
// or, if no upper bound is known for it, it is listed for a full scan.
//
// It also records how much the int8 pass left, for the next pass to decide by.
#include "group_bounds.cuh"

extern "C" __global__ void __launch_bounds__(128, 6) check_margin(
    i64 n, int d, int k, int padded_k, int groups, int group_size,
    const Rounding* __restrict__ row_roundings,     // (n,)
    const Rounding* __restrict__ center_roundings,  // (padded_k,)
    const CenterSummary* __restrict__ summary,      // (1,)
    const int* __restrict__ OPTIONAL order,         // (k,) the center at each position
    u64* __restrict__ bests,                        // (n,) set to all ones for ambiguous rows
    const u32* __restrict__ second_bests,           // (n,)
    int* __restrict__ labels,                       // (n,)
    float* __restrict__ uppers,                     // (padded n,)
    Half* bounds,                                   // (groups, padded n)
    u64* __restrict__ masks,                        // (groups, padded n / 64)
    u32* __restrict__ full_scans,                   // (n,) appended to
    u64* full_scan_count,                           // (1,)
    const ListSize* __restrict__ int8_size,         // (1,)
    const ListSize* __restrict__ best_size,         // (1,)
    const ListSize* __restrict__ survivor_size,     // (1,)
    u32 room,
    u64* __restrict__ OPTIONAL survivors,           // (1,) null without an int8 pass
    u64* __restrict__ int8_marks,                   // (1,) set if the int8 pass ran
    const int* OPTIONAL skip                        // (1,)
) {
    if (halted(skip)) return;
    const int problem = blockIdx.y;
    if (grid_thread() == 0 && survivors != nullptr &&
        int8_pays(int8_size[problem], room, n * groups, survivors[problem])) {
        int8_marks[problem] = marks_scored(int8_size[problem], room, n * groups);
        survivors[problem] = marks_scored(best_size[problem], room, n * groups) +
                             marks_scored(survivor_size[problem], room, n * groups);
    }

    to_own_problem(row_roundings, n);
    to_own_problem(center_roundings, padded_k);
    to_own_problem(order, k);
    to_own_problem(bests, n);
    to_own_problem(second_bests, n);
    to_own_problem(labels, n);
    to_own_problem(uppers, padded_rows(n));
    to_own_problem(full_scans, n);
    const HalfMargin margin(summary[problem].half_residual, half_bytes(d) / 2);

    for_each_octet(n, groups, bounds, masks, [&](const Octet& octet) {
        // All loads come before the first store, so that they overlap.
        float reaches[8], lowers[8];
        u32 positions[8], scored = 0, ambiguous = 0;
        int found[8];
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            const i64 row = min(octet.row(i), n - 1);
            const u64 best = octet.row(i) < n ? bests[row] : NOT_SCORED;
            scored |= (u32)(best != NOT_SCORED) << i;
            positions[i] = best != NOT_SCORED ? (u32)best : 0;
            const Rounding own = row_roundings[row];
            lowers[i] = margin.lower(score_at_least(second_bests[row]), own);
            // Should another center win, it is no farther than this one.
            reaches[i] =
                margin.upper(score_at_most(best >> 32), own, center_roundings[positions[i]]);
            found[i] = order != nullptr ? order[min(positions[i], (u32)k - 1)] : positions[i];
        }
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            if (!(scored >> i & 1)) continue;
            const i64 row = octet.row(i);
            const bool is_proved = lowers[i] > reaches[i];
            uppers[row] = reaches[i];
            labels[row] = is_proved ? found[i] : NO_CLUSTER;
            if (is_proved) {
                // The bound of a row's own group need not cover its own center.
                ((Half*)&octet.bounds_of(positions[i] / group_size))[i].bits =
                    stored_bound(lowers[i]);
            } else if (reaches[i] < FLOAT_INFINITY) {
                ambiguous |= 1 << i;
                bests[row] = NOT_SCORED;
            } else {
                full_scans[atomicAdd(&full_scan_count[problem], 1ULL)] = (u32)row;
            }
        }
        octet.mark_within(ambiguous, reaches);
    });
}
