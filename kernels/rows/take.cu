// taken[i] = rows[numbers[i]], as bytes. A warp takes a row.
#include "common.cuh"

template <class Word>
DEVICE void take_words(const void* rows, i64 row_bytes, const i64* numbers, i64 count,
                       void* taken) {
    const i64 words = row_bytes / sizeof(Word);
    for (i64 i = grid_thread() / 32; i < count; i += grid_threads() / 32) {
        const Word* source = (const Word*)rows + numbers[i] * words;
        for (i64 word = lane_number(); word < words; word += 32)
            ((Word*)taken)[i * words + word] = source[word];
    }
}

extern "C" __global__ void __launch_bounds__(256) take(
    const void* __restrict__ rows,    // (n, row_bytes)
    i64 row_bytes,
    const i64* __restrict__ numbers,  // (count,)
    i64 count,
    void* __restrict__ taken          // (count, row_bytes)
) {
    const u64 alignment = (u64)rows | (u64)taken | row_bytes;
    if (alignment % 16 == 0)
        take_words<Pack<u32, 4>>(rows, row_bytes, numbers, count, taken);
    else if (alignment % 4 == 0)
        take_words<u32>(rows, row_bytes, numbers, count, taken);
    else
        take_words<u8>(rows, row_bytes, numbers, count, taken);
}
