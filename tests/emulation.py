"""A stand-in for the GPU: the CUDA source compiled by g++, with one thread in each block.

It checks the kernels' logic and all of the host's side, but cannot show a race.
"""

import ctypes
import subprocess

import numpy as np

from monty_kernels.cuda.source import THREADS, program

PRELUDE = """
#include <math.h>
#include <string.h>
#define __device__
#define __global__
#define __shared__ static
#define __launch_bounds__(...)
struct { unsigned x; } threadIdx = {0}, blockDim = {1}, blockIdx;
void __syncthreads() {}
int __syncthreads_or(int flag) { return flag; }
unsigned __ballot_sync(unsigned, bool flag) { return flag; }
template <class T> T __shfl_xor_sync(unsigned, T value, int) { return value; }
template <class T> void atomicMax(T* place, T value) { if (value > *place) *place = value; }
void atomicAdd(int* place, int value) { *place += value; }
int __popc(unsigned bits) { return __builtin_popcount(bits); }
int __float_as_int(float value) { int bits; memcpy(&bits, &value, 4); return bits; }
float __int_as_float(int bits) { float value; memcpy(&value, &bits, 4); return value; }
template <class Job> void launch(void (*kernel)(Job), unsigned blocks, void* job) {
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) kernel(*(Job*)job);
}
"""
LAUNCHER = '\nextern "C" void launch_{0}(unsigned blocks, void* job) {{ launch({0}, blocks, job); }}'
OPTIONS = "-std=c++17 -O2 -march=native -ffp-contract=off -fno-strict-aliasing -shared -fPIC -Wl,-Bsymbolic"


class Device:
    shared_zeros = staticmethod(np.zeros)

    def __init__(self, folder):
        source = PRELUDE + program() + "".join(map(LAUNCHER.format, THREADS))
        subprocess.run(
            ["g++", *OPTIONS.split(), "-o", folder / "a.so", "-xc++", "-"], input=source.encode(), check=True
        )
        self._library = ctypes.PyDLL(folder / "a.so")  # Keeps the GIL, since shared memory is static here.

    def empty(self, shape, dtype):
        return np.full(shape, 77, dtype)

    def upload(self, array):
        return np.frombuffer(array, np.uint8).copy()

    def download(self, array, out):
        out[:] = array

    def borrow(self, array):
        return None

    def address(self, array):
        return array.ctypes.data

    def free_bytes(self):
        return 10**9

    def launch(self, kernel, blocks, job):
        getattr(self._library, f"launch_{kernel}")(blocks, job.ctypes)

    def wait(self):
        pass
