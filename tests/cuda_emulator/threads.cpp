/* Runs a block's threads as cooperative fibers. A thread runs until it exits, or reaches a barrier or a warp-wide
 * instruction. */
#include "faults.h"

#include <sanitizer/common_interface_defs.h>
#include <ucontext.h>

using namespace emulator;

dim3 threadIdx, blockIdx, blockDim;

constexpr unsigned WARP_SIZE = 32, MAX_BLOCK_THREADS = 1024;

/* The buffer of __builtin_setjmp. swapcontext would make two system calls at each switch. */
using jump_buffer = void *[5];

struct fiber {
    jump_buffer context;
    bool is_started;
    alignas(64) char stack[64 << 10];
};

enum class thread_state { at_warp_instruction, at_barrier, exited };

struct thread {
    thread_state state;
    fiber *host_fiber;
    warp_instruction *instruction;
    void *operands;
};

static fiber fibers[MAX_BLOCK_THREADS];
static thread threads[MAX_BLOCK_THREADS];
static jump_buffer scheduler_context;
static const std::function<void()> *kernel_body;
static fiber *newest_fiber;
static unsigned thread_count, started_count;
static bool is_order_reversed;

/* ASan must be notified of each stack switch. */
#ifdef __SANITIZE_ADDRESS__
static const void *scheduler_stack;
static size_t scheduler_stack_size;
#define ASAN_START_SWITCH(fake_stack, stack, size) __sanitizer_start_switch_fiber(fake_stack, stack, size)
#define ASAN_FINISH_SWITCH(fake_stack, stack, size) __sanitizer_finish_switch_fiber(fake_stack, stack, size)
#else
#define ASAN_START_SWITCH(fake_stack, stack, size) (void)(fake_stack)
#define ASAN_FINISH_SWITCH(fake_stack, stack, size) (void)(fake_stack)
#endif

/* __builtin_longjmp must not be in the same function as __builtin_setjmp. A fiber that has not run yet has no jump
 * buffer, and is entered through `start` instead. */
__attribute__((noinline, no_sanitize_address)) static void jump_to_context(jump_buffer target, const ucontext_t *start)
{
    if (!start)
        __builtin_longjmp(target, 1);
    setcontext(start);
}

__attribute__((noinline, no_sanitize_address)) static void switch_stacks(jump_buffer current, jump_buffer target,
                                                                         const ucontext_t *start = nullptr)
{
    if (!__builtin_setjmp(current))
        jump_to_context(target, start);
}

static void yield_to_scheduler(fiber *self)
{
    void *fake_stack = nullptr;
    ASAN_START_SWITCH(&fake_stack, scheduler_stack, scheduler_stack_size);
    switch_stacks(self->context, scheduler_context);
    ASAN_FINISH_SWITCH(fake_stack, &scheduler_stack, &scheduler_stack_size);
}

static unsigned get_scheduled_index(unsigned step, unsigned count)
{
    return is_order_reversed ? count - 1 - step : step;
}

/* A fiber whose thread has exited starts the next thread, so a kernel that never synchronizes needs only one fiber. */
static void fiber_main()
{
    ASAN_FINISH_SWITCH(nullptr, &scheduler_stack, &scheduler_stack_size);
    for (fiber *self = newest_fiber;; yield_to_scheduler(self)) {
        while (started_count < thread_count) {
            threadIdx = dim3(get_scheduled_index(started_count++, thread_count), 0, 0);
            threads[threadIdx.x].host_fiber = self;
            (*kernel_body)();
            threads[threadIdx.x].state = thread_state::exited;
        }
    }
}

/* getcontext may return twice, which would slow down a caller that it was inlined in. */
__attribute__((noinline)) static const ucontext_t *make_start_context(fiber *target)
{
    static ucontext_t start;
    getcontext(&start);
    start.uc_stack = {target->stack, 0, sizeof target->stack};
    makecontext(&start, fiber_main, 0);
    target->is_started = true;
    return &start;
}

static void resume_fiber(fiber *target)
{
    const ucontext_t *start = target->is_started ? nullptr : make_start_context(target);
    void *fake_stack = nullptr;
    ASAN_START_SWITCH(&fake_stack, target->stack, sizeof target->stack);
    switch_stacks(scheduler_context, target->context, start);
    ASAN_FINISH_SWITCH(fake_stack, nullptr, nullptr);
}

static void suspend_thread(thread_state reason)
{
    threads[threadIdx.x].state = reason;
    yield_to_scheduler(threads[threadIdx.x].host_fiber);
}

void __syncthreads()
{
    suspend_thread(thread_state::at_barrier);
}

void emulator::execute_warp_instruction(warp_instruction *instruction, void *operands)
{
    threads[threadIdx.x].instruction = instruction;
    threads[threadIdx.x].operands = operands;
    suspend_thread(thread_state::at_warp_instruction);
}

struct shuffle_operands {
    uint64_t value, result;
    unsigned source_lane;
};

static void exchange_values(void *const lanes[WARP_SIZE])
{
    for (unsigned i = 0; i < WARP_SIZE; i++) {
        auto *lane = static_cast<shuffle_operands *>(lanes[i]);
        lane->result = static_cast<shuffle_operands *>(lanes[lane->source_lane])->value;
    }
}

uint64_t emulator::shuffle_bits(unsigned mask, uint64_t bits, unsigned source_lane)
{
    require_condition(mask == 0xffffffffU && source_lane < WARP_SIZE,
                      "a shuffle must have a full mask and a source lane below 32");
    shuffle_operands operands = {bits, 0, source_lane};
    execute_warp_instruction(exchange_values, &operands);
    return operands.result;
}

static unsigned count_threads_in_state(thread_state state, unsigned first_thread, unsigned count)
{
    unsigned match_count = 0;
    for (unsigned i = first_thread; i < first_thread + count; i++)
        match_count += threads[i].state == state;
    return match_count;
}

/* Resumes each thread of a warp that is suspended in `state`, after running any warp-wide instruction. */
static void resume_warp(thread_state state, unsigned first_thread)
{
    require_condition(count_threads_in_state(state, first_thread, WARP_SIZE) == WARP_SIZE,
                      "only part of a warp reached a shuffle or a matrix instruction");
    if (state == thread_state::at_warp_instruction) {
        void *operands[WARP_SIZE];
        for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
            require_condition(threads[first_thread + lane].instruction == threads[first_thread].instruction,
                              "the lanes of a warp reached different warp-wide instructions");
            operands[lane] = threads[first_thread + lane].operands;
        }
        threads[first_thread].instruction(operands);
    }
    for (unsigned step = 0; step < WARP_SIZE; step++) {
        threadIdx.x = first_thread + get_scheduled_index(step, WARP_SIZE);
        resume_fiber(threads[threadIdx.x].host_fiber);
    }
}

/* Each warp runs up to its next barrier before the next warp moves, so that a missing barrier changes the result. */
static void run_block()
{
    for (started_count = 0, newest_fiber = fibers; started_count < thread_count; newest_fiber++)
        resume_fiber(newest_fiber);
    for (bool is_after_barrier = false;; is_after_barrier = true) {
        for (unsigned step = 0; step < thread_count / WARP_SIZE; step++) {
            const unsigned first_thread = get_scheduled_index(step, thread_count / WARP_SIZE) * WARP_SIZE;
            if (is_after_barrier)
                resume_warp(thread_state::at_barrier, first_thread);
            while (count_threads_in_state(thread_state::at_warp_instruction, first_thread, WARP_SIZE))
                resume_warp(thread_state::at_warp_instruction, first_thread);
        }
        const unsigned exited_count = count_threads_in_state(thread_state::exited, 0, thread_count);
        require_condition(exited_count == 0 || exited_count == thread_count, "only part of a block reached a barrier");
        if (exited_count)
            return;
    }
}

void emulator::run_grid(dim3 grid, dim3 block, const std::function<void()> &kernel)
{
    require_condition(grid.x > 0 && block.x > 0 && block.x <= MAX_BLOCK_THREADS,
                      "a launch needs at least one block, of 1 to 1024 threads");
    require_condition(grid.y * grid.z * block.y * block.z == 1 && block.x % WARP_SIZE == 0,
                      "a launch must be one-dimensional, with a multiple of 32 threads in each block");
    kernel_body = &kernel;
    blockDim = block;
    thread_count = block.x;
    is_order_reversed = is_variable_set_to("CUDA_EMULATOR_ORDER", "reverse");
    for (unsigned step = 0; step < grid.x; step++) {
        blockIdx = dim3(get_scheduled_index(step, grid.x), 0, 0);
        run_block();
    }
    kernel_body = nullptr;
}
