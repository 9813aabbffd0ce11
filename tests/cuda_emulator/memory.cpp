/* Allocations and copies. The emulator tracks the kind of each allocation, and checks every pointer against it. */
#include "faults.h"

#include <cstdlib>
#include <map>
#include <sanitizer/asan_interface.h>

using namespace emulator;

enum class memory_kind { host, device, pinned, mapped };

struct allocation {
    size_t size;
    memory_kind kind;
};

static std::map<const char *, allocation> allocations;

/* Returns the kind of the allocation that contains the whole range, or `host` if there is none. */
static memory_kind get_memory_kind(const volatile void *pointer, size_t size)
{
    const char *start = static_cast<const char *>(const_cast<const void *>(pointer));
    auto entry = allocations.upper_bound(start);
    if (entry == allocations.begin())
        return memory_kind::host;
    --entry;
    return start + size <= entry->first + entry->second.size ? entry->second.kind : memory_kind::host;
}

void emulator::require_on_device(const volatile void *pointer, size_t size)
{
    const memory_kind kind = get_memory_kind(pointer, size);
    require_condition(kind == memory_kind::device || kind == memory_kind::mapped,
                      "a device pointer is outside device memory and mapped host memory");
}

/* Allocations above 1 MiB are never poisoned, because doing that after each kernel would dominate the run time. */
static bool is_poisoned(const allocation &memory)
{
    return memory.kind == memory_kind::device && memory.size <= 1 << 20;
}

device_access::device_access()
{
    for (auto &[start, memory] : allocations)
        if (is_poisoned(memory))
            ASAN_UNPOISON_MEMORY_REGION(start, memory.size);
}

device_access::~device_access()
{
    for (auto &[start, memory] : allocations)
        if (is_poisoned(memory))
            ASAN_POISON_MEMORY_REGION(start, memory.size);
}

static cudaError_t allocate_memory(const char *call, void **pointer, size_t size, memory_kind kind)
{
    require_condition(!is_capturing(), "memory was allocated during a graph capture");
    if (const cudaError_t error = begin_call(call))
        return error;
    if (posix_memalign(pointer, 256, size) != 0)
        return cudaErrorMemoryAllocation;
    const device_access access;
    memset(*pointer, 0xff, size);
    allocations[static_cast<char *>(*pointer)] = {size, kind};
    return cudaSuccess;
}

static cudaError_t free_memory(void *pointer, bool is_device_memory)
{
    require_condition(!pointer || (get_memory_kind(pointer, 1) == memory_kind::device) == is_device_memory,
                      "cudaFree was called on host memory, or cudaFreeHost on device memory");
    allocations.erase(static_cast<char *>(pointer));
    free(pointer);
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **pointer, size_t size)
{
    return allocate_memory(__func__, pointer, size, memory_kind::device);
}

cudaError_t cudaHostAlloc(void **pointer, size_t size, unsigned flags)
{
    return allocate_memory(__func__, pointer, size,
                           flags & cudaHostAllocMapped ? memory_kind::mapped : memory_kind::pinned);
}

cudaError_t cudaFree(void *pointer)
{
    return free_memory(pointer, true);
}

cudaError_t cudaFreeHost(void *pointer)
{
    return free_memory(pointer, false);
}

cudaError_t cudaHostGetDevicePointer(void **device, void *host, unsigned /* flags */)
{
    require_condition(get_memory_kind(host, 1) == memory_kind::mapped,
                      "cudaHostGetDevicePointer was called on memory without cudaHostAllocMapped");
    *device = host;
    return begin_call(__func__);
}

cudaError_t cudaMemcpyAsync(void *destination, const void *source, size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    require_condition((get_memory_kind(destination, size) == memory_kind::device) == (kind != cudaMemcpyDeviceToHost) &&
                          (get_memory_kind(source, size) == memory_kind::device) == (kind != cudaMemcpyHostToDevice),
                      "a copy's direction does not match its memory, or it runs past an allocation");
    require_condition(!is_capturing() || (get_memory_kind(destination, size) != memory_kind::host &&
                                          get_memory_kind(source, size) != memory_kind::host),
                      "a graph copies to or from pageable memory");
    return enqueue_work(__func__, stream, [=] { memcpy(destination, source, size); });
}

cudaError_t cudaMemsetAsync(void *destination, int byte, size_t size, cudaStream_t stream)
{
    require_on_device(destination, size);
    return enqueue_work(__func__, stream, [=] { memset(destination, byte, size); });
}
