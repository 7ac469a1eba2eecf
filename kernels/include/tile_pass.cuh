// The loop of a tile kernel: for each item and each of its tiles, multiply and hand the products
// to a Pass. STAGES is zero for wgmma. Either pipeline leaves the products in the same registers.
//
// Each multiplying thread owns one row of the item (see merge_to_owner), and calls the Pass so:
//     begin(row, real)              `real` is false in the unused places of a short item
//     take(products, start_at, tile)
//     end_group(group)
//     end()
// and finish() after its last item.
#pragma once
#if STAGES == 0
#include "hopper_pipeline.cuh"
#else
#include "ampere_pipeline.cuh"
#endif

// `starts` are this problem's, by start_place.
template <class T, class Pass>
DEVICE void run_pass(const TileWork& work, const T* starts, Pass pass) {
    if (work.first() >= work.count) return;
    Pipeline::run(work, [&](Pipeline& pipeline) {
        const int place = row_of_slot(quad_lane());
        TileProducts<T> products = {};
        Item next = work.item(work.first());
        u32 next_offset = work.offset(work.first(), next, place);
        for (u32 number = work.first(); number < work.count;) {
            const Item item = {next.first_row, next.rows, 0, uniform(next.first_tile),
                               uniform(next.tiles)};
            const bool shares_tile = uniform(work.shares_tile(number, next));
            pass.begin(item.first_row + next_offset, place < item.rows);
            // Reading the next item now hides the wait for it.
            if ((number = work.after(number)) < work.count) {
                next = work.item(number);
                next_offset = work.offset(number, next, place);
            }
            int group = (u32)item.first_tile / work.group_tiles, left = work.group_tiles;
            for (int i = 0; i < item.tiles; ++i) {
                const int tile = item.first_tile + i;
                const bool last = i == item.tiles - 1;
                // Only wgmma's pipeline leaves registers for loading the starts meanwhile.
                if (STAGES != 0) pipeline.multiply(products, i == 0, last, shares_tile);
                Pack<T, 4> own_starts[8];
#pragma unroll
                for (int j = 0; j < 8; ++j)
                    own_starts[j] = ((const Pack<T, 4>*)starts)[32 * tile + 8 * quad_lane() + j];
                if (STAGES == 0) pipeline.multiply(products, i == 0, last, shares_tile);
                pass.take(products, [&](int j) { return own_starts[j / 4].at[j % 4]; }, tile);
                if (--left > 0 && !last) continue;
                pass.end_group(group++);
                left = work.group_tiles;
            }
            pass.end();
        }
        pass.finish();
    });
}
