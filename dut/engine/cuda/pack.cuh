/* Vectorized loads, stores and dtype conversions.
 *
 * A thread works on a pack: eight adjacent elements of a row, which move in 128-bit accesses if they are aligned. The
 * dtype is a function argument instead of a template parameter. All threads take the same branch, so that costs little,
 * and it leaves a third as much code to compile. It must be DTYPE_F32, DTYPE_F16 or DTYPE_BF16. */
#pragma once

#include "dut/engine/cuda/kernel.cuh"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

constexpr int PACK_SIZE = 8;

struct alignas(16) pack {
    float values[PACK_SIZE];
};

/* A pack as it is in memory. 16-bit elements occupy only the first four words. A thread stalls on a load only when it
 * decodes the result, so a kernel that loads all of its operands first overlaps their latencies. */
struct raw_pack {
    uint32_t words[PACK_SIZE];
};

DEVICE_INLINE int get_element_size(dtype type)
{
    return type == DTYPE_F32 ? 4 : 2;
}

/* Rounds two values to a 16-bit `type`, and returns them as the low and the high half of a word. */
DEVICE_INLINE uint32_t encode_pair(float low, float high, dtype type)
{
    if (type == DTYPE_F16) {
        const __half2 pair = __floats2half2_rn(low, high);
        return *reinterpret_cast<const uint32_t *>(&pair);
    }
    const __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
    return *reinterpret_cast<const uint32_t *>(&pair);
}

DEVICE_INLINE float decode_low_half(uint32_t word, dtype type)
{
    return type == DTYPE_F16 ? __half2float(__ushort_as_half((unsigned short)word)) : __uint_as_float(word << 16);
}

DEVICE_INLINE pack decode_pack(const raw_pack &raw, dtype type)
{
    pack x;
    if (type == DTYPE_F32)
        UNROLLED (i, PACK_SIZE)
            x.values[i] = __uint_as_float(raw.words[i]);
    else if (type == DTYPE_F16)
        UNROLLED (i, PACK_SIZE)
            x.values[i] = decode_low_half(raw.words[i / 2] >> i % 2 * 16, DTYPE_F16);
    else
        UNROLLED (i, PACK_SIZE)
            x.values[i] = decode_low_half(raw.words[i / 2] >> i % 2 * 16, DTYPE_BF16);
    return x;
}

DEVICE_INLINE raw_pack encode_pack(const pack &x, dtype type)
{
    raw_pack raw = {};
    if (type == DTYPE_F32)
        UNROLLED (i, PACK_SIZE)
            raw.words[i] = __float_as_uint(x.values[i]);
    else if (type == DTYPE_F16)
        UNROLLED (i, PACK_SIZE / 2)
            raw.words[i] = encode_pair(x.values[(size_t)2 * i], x.values[2 * i + 1], DTYPE_F16);
    else
        UNROLLED (i, PACK_SIZE / 2)
            raw.words[i] = encode_pair(x.values[(size_t)2 * i], x.values[2 * i + 1], DTYPE_BF16);
    return raw;
}

/* Returns the values that storing `x` as `type` and loading it again would give. */
DEVICE_INLINE pack round_pack(const pack &x, dtype type)
{
    if (type == DTYPE_F32)
        return x;
    return type == DTYPE_F16 ? decode_pack(encode_pack(x, DTYPE_F16), DTYPE_F16)
                             : decode_pack(encode_pack(x, DTYPE_BF16), DTYPE_BF16);
}

/* Returns `x` with zeros after its first `count` values. */
DEVICE_INLINE pack zero_pack_tail(pack x, int count)
{
    UNROLLED (i, PACK_SIZE)
        x.values[i] = i < count ? x.values[i] : 0;
    return x;
}

/* `source` must be 16-byte aligned. */
DEVICE_INLINE raw_pack load_aligned_pack(const void *source, dtype type)
{
    const uint4 low = static_cast<const uint4 *>(source)[0];
    uint4 high = {};
    if (type == DTYPE_F32)
        high = static_cast<const uint4 *>(source)[1];
    return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
}

/* `destination` must be 16-byte aligned. */
DEVICE_INLINE void store_aligned_pack(void *destination, dtype type, const raw_pack &raw)
{
    static_cast<uint4 *>(destination)[0] = {raw.words[0], raw.words[1], raw.words[2], raw.words[3]};
    if (type == DTYPE_F32)
        static_cast<uint4 *>(destination)[1] = {raw.words[4], raw.words[5], raw.words[6], raw.words[7]};
}

/* Reads at most `count` elements from an address of any alignment. The remaining elements are zero. */
DEVICE_INLINE raw_pack load_raw_pack(const void *source, dtype type, int count)
{
    if (count >= PACK_SIZE && (uintptr_t)source % sizeof(uint4) == 0)
        return load_aligned_pack(source, type);
    raw_pack raw = {};
    if (type == DTYPE_F32) {
        UNROLLED (i, PACK_SIZE)
            raw.words[i] = i < count ? static_cast<const uint32_t *>(source)[i] : 0;
    } else {
        const auto *halves = static_cast<const uint16_t *>(source);
        UNROLLED (i, PACK_SIZE)
            raw.words[i / 2] |= i < count ? (uint32_t)halves[i] << i % 2 * 16 : 0;
    }
    return raw;
}

/* Writes at most `count` elements to an address of any alignment. */
DEVICE_INLINE void store_raw_pack(void *destination, dtype type, const raw_pack &raw, int count)
{
    if (count >= PACK_SIZE && (uintptr_t)destination % sizeof(uint4) == 0) {
        store_aligned_pack(destination, type, raw);
    } else if (type == DTYPE_F32) {
        UNROLLED (i, PACK_SIZE)
            if (i < count)
                static_cast<uint32_t *>(destination)[i] = raw.words[i];
    } else {
        UNROLLED (i, PACK_SIZE)
            if (i < count)
                static_cast<uint16_t *>(destination)[i] = (uint16_t)(raw.words[i / 2] >> i % 2 * 16);
    }
}

/* As load_raw_pack, for fp32. */
DEVICE_INLINE pack load_floats(const float *source, int count)
{
    return decode_pack(load_raw_pack(source, DTYPE_F32, count), DTYPE_F32);
}

/* The coordinates of a pack's first element in a matrix. */
struct pack_position {
    int row, column;
};

/* A view of device memory as rows of `width` elements. The `stride - width` elements after each row are padding. */
struct matrix {
    char *data;
    dtype type;
    int rows, width, stride;

    /* Returns a grid with one thread for each pack, including those of the padding. */
    launch_config get_launch_config() const
    {
        return make_launch_config((size_t)rows * howmany(stride, PACK_SIZE));
    }

    /* Returns this thread's pack in such a grid. The row may be past the end, which the caller must check. */
    DEVICE_INLINE pack_position get_thread_position() const
    {
        const unsigned packs_per_row = howmany((unsigned)stride, PACK_SIZE), thread = get_global_thread_index();
        return {(int)(thread / packs_per_row), (int)(thread % packs_per_row * PACK_SIZE)};
    }

    DEVICE_INLINE char *get_address(pack_position position) const
    {
        return data + ((size_t)position.row * stride + position.column) * get_element_size(type);
    }

    /* Elements past the row's width are zero. */
    DEVICE_INLINE raw_pack load_raw(pack_position position) const
    {
        return load_raw_pack(get_address(position), type, width - position.column);
    }

    DEVICE_INLINE pack load(pack_position position) const
    {
        return decode_pack(load_raw(position), type);
    }

    /* `index` counts through all rows, which must have no padding. */
    DEVICE_INLINE float load_element(size_t index) const
    {
        return type == DTYPE_F32 ? reinterpret_cast<const float *>(data)[index]
                                 : decode_low_half(reinterpret_cast<const uint16_t *>(data)[index], type);
    }

    /* Values past the row's width are written to its padding. */
    DEVICE_INLINE void store(pack_position position, const pack &x) const
    {
        store_raw_pack(get_address(position), type, encode_pack(x, type), stride - position.column);
    }
};

/* Returns a view of `tensor`, which is at the device address `data`, as rows along its last axis. */
inline matrix make_matrix(const void *data, const struct tensor *tensor)
{
    const int width = tensor_get_dim(tensor, -1);
    return {
        .data = static_cast<char *>(const_cast<void *>(data)),
        .type = tensor->type,
        .rows = tensor_get_row_count(tensor),
        .width = width,
        .stride = width,
    };
}

inline matrix get_input_matrix(const bound_op &bound)
{
    return make_matrix(bound.input, bound.input_tensor);
}
