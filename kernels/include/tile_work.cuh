// What a tile kernel works on: the rounded points, and its items, which are listed or dense.
#pragma once
#include "lists.cuh"

// 8 warps multiply. Each holds the products of 32 rows of an item with a tile of centers.
constexpr int MULTIPLYING_WARPS = 8;
template <class T>
using TileProducts = Products<T, TILE_CENTERS / 8>;

// Which row of the item a multiplying thread holds in a slot. This is the order of wgmma.
DEVICE int row_of_slot(int slot) {
    return warp_number() / 4 * 128 + slot / 2 * 64 + warp_number() % 4 * 16 + slot % 2 * 8 +
           lane_number() / 4;
}

// For a value that all lanes share. Knowing that, the compiler keeps it in a uniform register.
DEVICE int uniform(int value) { return __shfl_sync(ALL_LANES, value, 0); }

// A block takes up to this many consecutive items of a list, since they mostly share their centers.
constexpr int LONGEST_ITEM_RUN = 4;
constexpr int FEWEST_RUNS = 6;  // for each block, so that blocks end at about the same time

// A team of 8 threads copies COUNT consecutive lines, and each member knows every eighth offset.
template <int COUNT>
struct Offsets {
    u32 own[COUNT / 8];

    DEVICE u32 row(u32 first_row, int i) const {
        return __shfl_sync(ALL_LANES, first_row + own[i / 8], i % 8, 8);
    }
};

struct TileWork {
    const u8 *rows, *centers;
    const Item* items;
    const u16* offsets;
    u32 n, count, run;
    int row_bytes, slabs, all_tiles, group_tiles;
    // Dense items take consecutive rows through so many tiles, a multiple of group_tiles.
    int dense_tiles, dense_parts;
    bool dense;

    // Takes the arrays of the whole batch.
    DEVICE TileWork(const u8* all_rows, i64 problem_rows, int point_bytes, const u8* all_centers,
                    int padded_k, int group_size, int dense_centers, const ListSize* size, u32 room,
                    const Item* all_items, const u16* all_offsets)
        : rows(all_rows), centers(all_centers), items(all_items), offsets(all_offsets),
          n(problem_rows), row_bytes(point_bytes), slabs(divide_up(point_bytes, LINE_BYTES)),
          all_tiles(padded_k / TILE_CENTERS), group_tiles(group_size / TILE_CENTERS),
          dense_tiles(dense_centers / TILE_CENTERS),
          dense_parts(divide_up(padded_k, dense_centers)), dense(size[blockIdx.y].items > room) {
        count = dense ? divide_up(n, TILE_ROWS) * dense_parts : (u32)size[blockIdx.y].items;
        run = STAGES == 0 && !dense ? LONGEST_ITEM_RUN : 1;  // only wgmma's pipeline keeps centers
        while (run > 1 && count < run * FEWEST_RUNS * gridDim.x) run /= 2;
        to_own_problem(rows, problem_rows * row_bytes);
        to_own_problem(centers, center_bytes(padded_k, row_bytes));
        to_own_problem(items, room);
        to_own_problem(offsets, (i64)room * TILE_ROWS);
    }

    // The numbers of this block's items.
    DEVICE u32 first() const { return blockIdx.x * run; }
    DEVICE bool ends_run(u32 number) const { return (number + 1 & run - 1) == 0; }
    DEVICE u32 after(u32 number) const {
        return number + 1 + (ends_run(number) ? (gridDim.x - 1) * run : 0);
    }

    DEVICE Item item(u32 number) const {
        if (!dense) return items[number];
        const u32 first_row = number / dense_parts * TILE_ROWS;
        const int first_tile = number % dense_parts * dense_tiles;
        return {first_row, (i16)min(n - first_row, (u32)TILE_ROWS), 0, first_tile,
                min(dense_tiles, all_tiles - first_tile)};
    }

    // Whether the item has one tile, which is also that of the block's next item.
    DEVICE bool shares_tile(u32 number, const Item& item) const {
        return item.is_followed && item.tiles == 1 && !ends_run(number);
    }

    // From the item's first_row to one of its rows. Places past its end name some row that exists.
    DEVICE u32 offset(u32 number, const Item& item, int place) const {
        return dense ? min(place, item.rows - 1) : offsets[(u64)number * TILE_ROWS + place];
    }

    template <int COUNT>
    DEVICE Offsets<COUNT> offsets_at(u32 number, const Item& item, int first_line) const {
        Offsets<COUNT> found;
#pragma unroll
        for (int i = 0; i < COUNT / 8; ++i)
            found.own[i] = offset(number, item, first_line + 8 * i + threadIdx.x % 8);
        return found;
    }

    // The last slab may be short. Its other bytes are neither copied from the rows nor multiplied.
    DEVICE int steps(int slab) const {
        return min(row_bytes - slab * LINE_BYTES, LINE_BYTES) / STEP_BYTES;
    }

    DEVICE const u8* center_slab(int tile, int slab) const {
        return centers + (u64)(u32)(tile * slabs + slab) * SLAB_BYTES;
    }

    // Each member of a team copies one 16-byte chunk of each line. The whole warp calls this.
    template <int COUNT>
    DEVICE void copy_rows(u32 target, u32 first_row, const Offsets<COUNT>& lines, int first_line,
                          int slab) const {
        const u32 byte = threadIdx.x % 8 * 16;
        const bool exists = byte < (u32)steps(slab) * STEP_BYTES;
        const u8* source = rows + slab * LINE_BYTES + byte;
        // Lines are aligned, so the swizzle can be applied to the whole address.
        const u32 first_chunk = target + first_line * LINE_BYTES + byte;
        constexpr int BATCH = COUNT / 4;  // of shuffles, whose waits then overlap
#pragma unroll
        for (int first = 0; first < COUNT; first += BATCH) {
            u32 batch[BATCH];
#pragma unroll
            for (int i = 0; i < BATCH; ++i) batch[i] = lines.row(first_row, first + i);
#pragma unroll
            for (int i = first; i < first + BATCH; ++i)
                if (exists)
                    copy_16_bytes_async((first_chunk ^ i % 8 * 16) + i * LINE_BYTES,
                                        source + (u64)batch[i - first] * (u32)row_bytes);
        }
    }
};
