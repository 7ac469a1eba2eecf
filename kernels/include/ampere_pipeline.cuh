// Tile products by mma.sync, for cards from Ampere on. All 8 warps both copy and multiply.
//
// A stage of shared memory holds one slab of the rows and one of the centers. Stages are filled by
// cp.async, STAGES - 1 slabs ahead of their use, and that runs on across tiles and items.
#pragma once
#include "tile_work.cuh"

struct Pipeline {
    static constexpr int ROW_BYTES = TILE_ROWS * LINE_BYTES, STAGE_BYTES = ROW_BYTES + SLAB_BYTES;
    const TileWork& work;
    u32 memory;
    // The next slab to copy.
    u32 number;
    int tile = 0, last_tile = -1, slab = 0;
    Offsets<8> rows = {};  // from row 0
    int write_stage = 0, read_stage = 0;

    template <class MultiplyAll>
    static DEVICE void run(const TileWork& work, MultiplyAll multiply_all) {
        Pipeline own = {work, shared_address(dynamic_shared()), work.first()};
#pragma unroll 1
        for (int stage = 0; stage < STAGES - 1; ++stage) own.copy_next();
        multiply_all(own);
    }

    DEVICE u32 take(int& stage) const {
        const u32 address = memory + stage * STAGE_BYTES;
        stage = stage == STAGES - 1 ? 0 : stage + 1;
        return address;
    }

    DEVICE void copy_next() {
        const int first_line = threadIdx.x / 8 * 8;
        if (tile > last_tile && number < work.count) {
            const Item item = work.item(number);
            rows = work.offsets_at<8>(number, item, first_line);
            rows.own[0] += item.first_row;
            tile = item.first_tile;
            last_tile = tile + item.tiles - 1;
            number = work.after(number);
        }
        if (tile <= last_tile) {
            const u32 target = take(write_stage);
            work.copy_rows(target, 0, rows, first_line, slab);
            const u8* source = work.center_slab(tile, slab);
#pragma unroll
            for (int first = 0; first < SLAB_BYTES; first += 16 * TILE_THREADS)
                copy_16_bytes_async(target + ROW_BYTES + first + 16 * threadIdx.x,
                                    source + first + 16 * threadIdx.x);
            if (++slab == work.slabs) slab = 0, ++tile;
        }
        commit_copies();
    }

    // The products for the next tile.
    template <class T>
    DEVICE void multiply(TileProducts<T>& products, bool, bool, bool) {
        const int lane = lane_number();
        products = {};
#pragma unroll 1
        for (int own_slab = 0; own_slab < work.slabs; ++own_slab) {
            await_copies<STAGES - 2>();
            __syncthreads();
            copy_next();  // into the stage that all warps read before this barrier
            const u32 stage = take(read_stage);
            const int row_line = row_of_slot(0) - lane / 4 + lane % 16;
            const int center_line = lane / 16 * 8 + lane % 8;
#pragma unroll 1
            for (int step = 0; step < work.steps(own_slab); ++step) {
                const int byte = step * STEP_BYTES;
                const u32 row_address = stage + swizzled(row_line, byte + lane / 16 * 16);
                const u32 center_address =
                    stage + ROW_BYTES + swizzled(center_line, byte + lane / 8 % 2 * 16);
                u32 a[2][4];
                load_matrices(a[0], row_address);
                load_matrices(a[1], row_address + 64 * LINE_BYTES);
#pragma unroll
                for (int pair = 0; pair < TILE_CENTERS / 16; ++pair) {
                    u32 b[4];
                    load_matrices(b, center_address + 16 * pair * LINE_BYTES);
#pragma unroll
                    for (int i = 0; i < 4; ++i)
                        multiply_matrices(products.at[i / 2][2 * pair + i % 2], a[i / 2],
                                          b[i % 2 * 2], b[i % 2 * 2 + 1]);
                }
            }
        }
    }
};
