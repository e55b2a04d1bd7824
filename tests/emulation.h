// What the CUDA source needs of CUDA, for g++. A block's threads are coroutines that switch only where they wait.
#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define __device__
#define __global__
#define __shared__ static
#define __launch_bounds__(...)

struct { unsigned x; } threadIdx, blockDim, blockIdx;

namespace block {
enum State { READY, AT_WARP, AT_BLOCK, ENDED };
struct Thread {
    jmp_buf place;
    State state;
    bool has_stack;
    unsigned long long offered;
    alignas(64) char stack[1 << 16];
} threads[256];
jmp_buf scheduler;
void (*body)();

void wait(State state) {
    if (blockDim.x == 1) return;
    threads[threadIdx.x].state = state;
    if (!_setjmp(threads[threadIdx.x].place)) _longjmp(scheduler, 1);
}

void serve() {
    for (;;) body(), wait(ENDED);
}

__attribute__((noinline)) void resume(Thread& thread) {
    if (_setjmp(scheduler)) return;
    if (thread.has_stack) _longjmp(thread.place, 1);
    static ucontext_t start;
    getcontext(&start);
    start.uc_stack.ss_sp = thread.stack, start.uc_stack.ss_size = sizeof(thread.stack), thread.has_stack = true;
    makecontext(&start, serve, 0);
    setcontext(&start);
}

// The state that these threads are all in. Ones that disagree would hang a GPU.
State agreed(int first, int count) {
    for (int i = first; i < first + count; i++)
        if (threads[i].state != threads[first].state) abort();
    return threads[first].state;
}

// Each warp runs as far as it can before the next begins.
void run(int count, bool in_reverse) {
    if (count == 1) return threadIdx.x = 0, body();
    do {
        for (int first = 0; first < count; first += 32) {
            do {
                for (int i = first; i < first + 32; i++) resume(threads[threadIdx.x = in_reverse ? count - 1 - i : i]);
            } while (agreed(threadIdx.x / 32 * 32, 32) == AT_WARP);
        }
    } while (agreed(0, count) != ENDED);
}

// All the threads of a warp, or of the block, offer a value, and each then reads the others'.
template <class T, class Read> auto exchange(T value, State among, Read read) {
    threads[threadIdx.x].offered = 0;
    memcpy(&threads[threadIdx.x].offered, &value, sizeof(T));
    wait(among);
    auto answer = read();
    wait(among);
    return answer;
}
}  // namespace block

void __syncthreads() { block::wait(block::AT_BLOCK); }

int __syncthreads_or(bool flag) {
    return block::exchange(flag, block::AT_BLOCK, [] {
        int any = 0;
        for (unsigned i = 0; i < blockDim.x; i++) any |= block::threads[i].offered;
        return any;
    });
}

unsigned __ballot_sync(unsigned, bool flag) {
    return block::exchange(flag, block::AT_WARP, [] {
        unsigned bits = 0;
        for (unsigned i = 0; i < 32 && i < blockDim.x; i++) bits |= block::threads[threadIdx.x / 32 * 32 + i].offered << i;
        return bits;
    });
}

template <class T> T __shfl_xor_sync(unsigned, T value, int mask) {
    return block::exchange(value, block::AT_WARP, [&] {
        T other;
        memcpy(&other, &block::threads[threadIdx.x ^ mask].offered, sizeof(T));
        return other;
    });
}

template <class T> void atomicMax(T* place, T value) { if (value > *place) *place = value; }
void atomicAdd(int* place, int value) { *place += value; }
int __popc(unsigned bits) { return __builtin_popcount(bits); }
int __float_as_int(float value) { int bits; memcpy(&bits, &value, 4); return bits; }
float __int_as_float(int bits) { float value; memcpy(&value, &bits, 4); return value; }

// `shape` is the blocks, the threads of each, and whether both go in reverse.
template <class Job> void launch(void (*kernel)(Job), int* shape, void* job) {
    static void (*own_kernel)(Job);
    static Job* own_job;
    own_kernel = kernel, own_job = (Job*)job, blockDim.x = shape[1];
    block::body = [] { own_kernel(*own_job); };
    for (int i = 0; i < shape[0]; i++) blockIdx.x = shape[2] ? shape[0] - 1 - i : i, block::run(shape[1], shape[2]);
}
