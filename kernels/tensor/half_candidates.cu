// Scores the ambiguous rows again, in the groups marked for them, and records the centers that
// score below each row's ceiling. A set takes the same room however many candidates it holds, and
// all rows share that room. Only a row that finds it used up is listed for a full scan.
#include "candidate_sets.cuh"
#include "group_bounds.cuh"
#include "tile_pass.cuh"

struct CandidatePass {
    const Rounding* roundings;
    const int* labels;
    const float* uppers;
    CandidateSet* sets;
    u64* set_count;
    i64 set_room;
    u64* least_distances;
    u32* full_scans;
    u64* full_scan_count;
    HalfMargin margin;
    u32 row;
    float start, ceiling;

    DEVICE void begin(u32 own_row, bool real) {
        row = own_row;
        const Rounding rounding = roundings[row];
        const float upper = uppers[row];
        // A dense pass meets the other rows too.
        const bool ambiguous = real && labels[row] == NO_CLUSTER && upper < FLOAT_INFINITY;
        start = rounding.start;
        ceiling = ambiguous ? margin.ceiling(upper, rounding) : -FLOAT_INFINITY;
    }

    template <class StartAt>
    DEVICE void take(const TileProducts<float>& products, StartAt start_at, int tile) {
        SlotValues starts, ceilings;
        starts.share(start);
        ceilings.share(ceiling);
        CandidateSet set = {row, tile * TILE_CENTERS, {0, 0}};
#pragma unroll
        for (int part = 0; part < 4; ++part)
            set.words[part / 2] |= (u64)scores_below<4>(products, 4 * part, start_at, starts,
                                                        ceilings) << 32 * (part % 2);
        const bool found = (set.words[0] | set.words[1]) != 0;
        const u32 finders = __ballot_sync(ALL_LANES, found);
        if (finders == 0) return;
        const u64 first = lane_number() == 0 ? atomicAdd(set_count, (u64)__popc(finders)) : 0;
        const i64 place = __shfl_sync(ALL_LANES, first, 0) + set_before(finders);
        if (found && place < set_room)
            sets[place] = set;
        else if (found && atomicMin(&least_distances[row], 0ULL) != 0)  // to list it only once
            full_scans[atomicAdd(full_scan_count, 1ULL)] = row;
        __syncwarp();  // the matrix instructions that follow need the warp whole
    }

    DEVICE void end_group(int) {}
    DEVICE void end() {}
    DEVICE void finish() {}
};

extern "C" __global__ void __launch_bounds__(TILE_THREADS, 1) half_candidates(
    const u8* __restrict__ half_rows,            // (n, half_bytes)
    const Rounding* __restrict__ row_roundings,  // (n,)
    i64 n, int d,
    const u8* __restrict__ half_centers,         // (center_bytes,)
    const float* __restrict__ half_starts,       // (padded_k,)
    const CenterSummary* __restrict__ summary,   // (1,)
    int padded_k, int group_size, int dense_centers,
    const ListSize* __restrict__ size,           // (1,)
    u32 room,
    const Item* __restrict__ items,              // (room,)
    const u16* __restrict__ offsets,             // (room, TILE_ROWS)
    const int* __restrict__ labels,              // (n,)
    const float* __restrict__ uppers,            // (padded n,)
    CandidateSet* __restrict__ sets,             // (set_room,) appended to
    u64* set_count,                              // (1,) counts on past the room
    i64 set_room,
    u64* least_distances,                        // (n,) all ones for ambiguous rows
    u32* __restrict__ full_scans,                // (n,) appended to
    u64* full_scan_count,                        // (1,)
    const int* OPTIONAL skip                     // (1,)
) {
    if (halted(skip)) return;
    to_own_problem(row_roundings, n);
    to_own_problem(half_starts, padded_k);
    to_own_problem(labels, n);
    to_own_problem(uppers, padded_rows(n));
    to_own_problem(sets, set_room);
    to_own_problem(set_count, 1);
    to_own_problem(least_distances, n);
    to_own_problem(full_scans, n);
    to_own_problem(full_scan_count, 1);
    const TileWork work(half_rows, n, half_bytes(d), half_centers, padded_k, group_size,
                        dense_centers, size, room, items, offsets);
    const HalfMargin margin(summary[blockIdx.y].half_residual, half_bytes(d) / 2);
    run_pass(work, half_starts,
             CandidatePass{row_roundings, labels, uppers, sets, set_count, set_room,
                           least_distances, full_scans, full_scan_count, margin});
}
