// Lists of the rows that must be scored against each group, cut into items for the tile kernels.
#pragma once
#include "scores.cuh"

constexpr int TILE_ROWS = 256;
// Rows are listed as 16-bit offsets within chunks of at most this many.
constexpr int CHUNK_ROWS = 65536;

// Up to TILE_ROWS rows from `first_row` on, to be scored against consecutive tiles of centers.
struct alignas(16) Item {
    u32 first_row;
    i16 rows, is_followed;  // by an item with the same tiles
    int first_tile, tiles;
};

// Counts go on past the list's room. A list that does not fit is not used: its pass is dense.
struct ListSize {
    u64 items;
    u64 marks;  // pairs of a row and a group
};

// int8 costs about 0.4 of float16 for each pair. So it pays if, the last time that it ran, it left
// less than this share of the marks that it would get now. `survivors` is zero at first.
constexpr float MOST_SURVIVING_SHARE = 0.6f;

DEVICE u64 marks_scored(ListSize size, u32 room, i64 all_marks) {
    return size.items > room ? all_marks : size.marks;
}

DEVICE bool int8_pays(ListSize size, u32 room, i64 all_marks, u64 survivors) {
    return (float)survivors < MOST_SURVIVING_SHARE * (float)marks_scored(size, room, all_marks);
}
