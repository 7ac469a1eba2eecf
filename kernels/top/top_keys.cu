// The float16 scores of every row, as the keys from which top_candidates chooses.
//
// With `in_pairs`, a thread keeps only the best two of its 32 scores in a tile, so no lanes
// exchange anything and a row has 8 keys for each tile. Otherwise every score is a key.
#include "tile_pass.cuh"
#include "top_margins.cuh"

struct KeyPass {
    const Rounding* roundings;
    int* keys;
    u32 n;
    int row_keys;
    bool in_pairs, by_product;
    float longest;
    u32 first_row;
    float start;

    DEVICE void begin(u32 own_row, bool) {
        first_row = own_row / TILE_ROWS * TILE_ROWS;  // all items are dense
        start = TopMargin::row_start(by_product, longest, roundings[own_row]);
    }

    template <class StartAt>
    DEVICE void take(const TileProducts<float>& products, StartAt start_at, int tile) {
        SlotValues starts;
        starts.share(start);
        const auto store = [&](int slot, int place, Pack<int, 2> pair) {
            const u32 row = first_row + row_of_slot(slot);
            if (row < n) ((Pack<int, 2>*)(keys + (u64)row * row_keys))[place + quad_lane()] = pair;
        };
        if (in_pairs) {
#pragma unroll
            for (int slot = 0; slot < 4; ++slot) {
                const BestKeys found = rank_slot(products, slot, start_at, starts.at[slot]);
                store(slot, 4 * tile, {found.best | own_column(), found.second});
            }
        } else {
#pragma unroll
            for (int slot = 0; slot < 4; ++slot) {
                const auto key = [&](int i) {
                    const float product = products.of(slot, i);
                    return __float_as_int(half_score(product, start_at(i), starts.at[slot]));
                };
#pragma unroll
                for (int i = 0; i < 32; i += 2)
                    store(slot, (tile * TILE_CENTERS + column(i)) / 2, {key(i), key(i + 1)});
            }
        }
        __syncwarp();  // the matrix instructions that follow need the warp whole
    }

    DEVICE void end_group(int) {}
    DEVICE void end() {}
    DEVICE void finish() {}
};

extern "C" __global__ void __launch_bounds__(TILE_THREADS, 1) top_keys(
    const u8* __restrict__ half_rows,            // (n, half_bytes)
    const Rounding* __restrict__ row_roundings,  // (n,)
    i64 n, int d,
    const u8* __restrict__ half_centers,         // (center_bytes,)
    const float* __restrict__ half_starts,       // (padded_k,)
    int padded_k, int group_size, int dense_centers,
    const ListSize* __restrict__ size,           // (1,) of any list that is not empty
    int by_product, float longest, int in_pairs, int row_keys,
    int* __restrict__ keys                       // (n, row_keys)
) {
    const TileWork work(half_rows, n, half_bytes(d), half_centers, padded_k, group_size,
                        dense_centers, size, 0, nullptr, nullptr);
    if (!work.dense) return;  // never so, but knowing it saves registers
    run_pass(work, half_starts, KeyPass{row_roundings, keys, (u32)n, row_keys, in_pairs != 0,
                                        by_product != 0, longest});
}
