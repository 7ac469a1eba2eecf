// Turns masks into items: the marked rows of one chunk and one group, TILE_ROWS at a time.
//
// A block takes a chunk and a group. Groups vary fastest, so that items that are scored at the
// same time find their rows in the L2 cache. A warp takes a run of the chunk's words, and spells
// out one word at a time, two bits a lane. If words have few bits, each lane spells out its own.
#include "group_bounds.cuh"

constexpr int LIST_THREADS = 256;
constexpr int WORDS_PER_LANE = CHUNK_ROWS / 64 / LIST_THREADS;
constexpr int MOST_BITS_FOR_A_LANE = 20;

extern "C" __global__ void __launch_bounds__(LIST_THREADS) list_marked(
    i64 n, int padded_k, int groups, int group_size,
    int chunk_rows,                 // a multiple of 64, at most CHUNK_ROWS
    const u64* __restrict__ masks,  // (groups, padded n / 64)
    ListSize* size,                 // (1,) added to
    u32 room,
    Item* __restrict__ items,       // (room,)
    u16* __restrict__ offsets,      // (room, TILE_ROWS) of each row from its item's first_row
    const int* OPTIONAL skip        // (1,)
) {
    __shared__ int warp_counts[LIST_THREADS / 32];
    __shared__ u64 reserved;
    if (halted(skip)) return;
    const i64 line_words = padded_rows(n) / 64;
    to_own_problem(masks, groups * line_words);
    to_own_problem(size, 1);
    to_own_problem(items, room);
    to_own_problem(offsets, (i64)room * TILE_ROWS);
    const int lane = lane_number();

    for (i64 part = blockIdx.x; part < divide_up(n, chunk_rows) * groups; part += gridDim.x) {
        const int group = part % groups;
        const i64 first_row = part / groups * chunk_rows;
        const int chunk_words = min((i64)chunk_rows / 64, line_words - first_row / 64);
        const int run = divide_up(chunk_words, LIST_THREADS / 32), first = warp_number() * run;
        u64 words[WORDS_PER_LANE];
        int count = 0;
#pragma unroll
        for (int j = 0; j < WORDS_PER_LANE; ++j) {
            const int word = first + 32 * j + lane;
            const bool own = word < min(first + run, chunk_words);
            words[j] = own ? masks[group * line_words + first_row / 64 + word] : 0;
            count += __popcll(words[j]);
        }
        count = team_sum<32>(count);
        __syncthreads();
        if (lane == 0) warp_counts[warp_number()] = count;
        __syncthreads();
        int next = 0, total = 0;
#pragma unroll
        for (int warp = 0; warp < LIST_THREADS / 32; ++warp) {
            if (warp < warp_number()) next += warp_counts[warp];
            total += warp_counts[warp];
        }
        if (total == 0) continue;
        const int item_count = divide_up(total, TILE_ROWS);
        if (threadIdx.x == 0) {
            atomicAdd(&size->marks, (u64)total);
            reserved = atomicAdd(&size->items, (u64)item_count);
        }
        __syncthreads();
        if (reserved + item_count > room) continue;

        const int group_tiles = group_size / TILE_CENTERS, first_tile = group * group_tiles;
        const int tiles = min(group_tiles, padded_k / TILE_CENTERS - first_tile);
        for (int i = threadIdx.x; i < item_count; i += LIST_THREADS)
            items[reserved + i] = {(u32)first_row, (i16)min(total - i * TILE_ROWS, TILE_ROWS),
                                   i + 1 < item_count, first_tile, tiles};
        u16* listed = offsets + reserved * TILE_ROWS;
        // The last item is filled up with a row that exists.
        for (int i = total + threadIdx.x; i < item_count * TILE_ROWS; i += LIST_THREADS)
            listed[i] = 0;
#pragma unroll
        for (int j = 0; j < WORDS_PER_LANE; ++j) {
            const int own = __popcll(words[j]);
            if (__ballot_sync(ALL_LANES, own > MOST_BITS_FOR_A_LANE) == 0) {
                const int through_own = running_sum(own), offset = 64 * (first + 32 * j + lane);
                u16* place = listed + next + through_own - own;
#pragma unroll
                for (int half = 0; half < 2; ++half)
                    for (u32 bits = words[j] >> 32 * half; bits != 0; bits &= bits - 1)
                        *place++ = offset + 32 * half + __ffs(bits) - 1;
                next += __shfl_sync(ALL_LANES, through_own, 31);
                continue;
            }
            for (u32 left = __ballot_sync(ALL_LANES, words[j] != 0); left != 0; left &= left - 1) {
                const int owner = __ffs(left) - 1, offset = 64 * (first + 32 * j + owner) + lane;
                const u64 word = __shfl_sync(ALL_LANES, words[j], owner);
#pragma unroll
                for (int half = 0; half < 2; ++half) {
                    const u32 bits = word >> 32 * half;
                    if (bits >> lane & 1) listed[next + set_before(bits)] = offset + 32 * half;
                    next += __popc(bits);
                }
            }
        }
    }
}
