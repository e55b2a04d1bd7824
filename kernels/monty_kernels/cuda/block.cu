// What the threads of a block do together, and small tools. Every kernel is right for any power of two of threads,
// even one, so that tests can run it without a GPU.
//
// Products and sums fuse only in `fmaf`, in the places where the CPU kernels fuse them, so both round alike.

typedef unsigned long long Key;

#define THREAD ((int)threadIdx.x)
#define THREADS ((int)blockDim.x)
#define WARP (THREADS < 32 ? THREADS : 32)
#define SHARE_OF(i, count) for (int i = THREAD; i < (count); i += THREADS)
#define ENDLESS __int_as_float(0x7F800000)

template <class T> __device__ T* at(long long address) { return (T*)address; }

struct Sum { template <class T> __device__ T operator()(T a, T b) const { return a + b; } };
struct Least { template <class T> __device__ T operator()(T a, T b) const { return a < b ? a : b; } };
struct Greatest { template <class T> __device__ T operator()(T a, T b) const { return a > b ? a : b; } };

// As in simd.py: b where either is NaN.
template <class T> __device__ T lesser(T a, T b) { return Least()(a, b); }
template <class T> __device__ T greater(T a, T b) { return Greatest()(a, b); }

// All threads call this, and all get the result. It is also a barrier.
template <class Combine, class T> __device__ T reduce(T value) {
    __shared__ T by_warp[MOST_THREADS / 32];
    for (int step = WARP / 2; step; step /= 2) value = Combine()(value, __shfl_xor_sync(~0u, value, step));
    __syncthreads();
    if (THREAD % WARP == 0) by_warp[THREAD / WARP] = value;
    __syncthreads();
    value = by_warp[0];
    for (int warp = 1; warp < THREADS / WARP; warp++) value = Combine()(value, by_warp[warp]);
    return value;
}

struct Rank { int before, total; };

// How many threads are chosen: before this one, and in all. It is also a barrier.
__device__ Rank rank_of(bool is_chosen) {
    __shared__ int by_warp[MOST_THREADS / 32];
    unsigned chosen = __ballot_sync(~0u, is_chosen);
    __syncthreads();
    if (THREAD % WARP == 0) by_warp[THREAD / WARP] = __popc(chosen);
    __syncthreads();
    Rank rank = {__popc(chosen & ((1u << THREAD % WARP) - 1)), 0};
    for (int warp = 0; warp < THREADS / WARP; warp++) {
        rank.before += warp < THREAD / WARP ? by_warp[warp] : 0;
        rank.total += by_warp[warp];
    }
    return rank;
}

// Pack the chosen threads' values into a shared list, and result its length.
template <class T> __device__ int pack(bool is_chosen, T value, T* list) {
    Rank rank = rank_of(is_chosen);
    if (is_chosen) list[rank.before] = value;
    __syncthreads();
    return rank.total;
}

// Copy a record, or its first bytes, into shared memory, so that one in the host's is read only once.
template <class T> __device__ void stage(T& copy, const T& record, int bytes = sizeof(T)) {
    __syncthreads();
    SHARE_OF(i, bytes / 4) ((int*)&copy)[i] = ((const int*)&record)[i];
    __syncthreads();
}

__device__ bool is_among(int index, unsigned long long bits) { return bits >> index & 1; }

template <class T> struct Vec {
    T x, y, z;
    __device__ Vec operator+(Vec b) const { return {x + b.x, y + b.y, z + b.z}; }
    __device__ Vec operator-(Vec b) const { return {x - b.x, y - b.y, z - b.z}; }
    __device__ Vec operator*(T factor) const { return {x * factor, y * factor, z * factor}; }
};
typedef Vec<float> Single;
typedef Vec<double> Double;

template <class T> __device__ Vec<T> vec(const T* values, long long stride = 1) {
    return {values[0], values[stride], values[2 * stride]};
}
__device__ Double widened(Single a) { return {a.x, a.y, a.z}; }
__device__ float dot(Single a, Single b) { return fmaf(a.x, b.x, fmaf(a.y, b.y, a.z * b.z)); }
__device__ double dot(Double a, Double b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
__device__ Double cross(Double a, Double b) {
    return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}
