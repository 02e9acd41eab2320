// Two streams store to one place with nothing to order them. Prints which came last, for each of some rounds.
#include <hip/hip_runtime.h>

#include <cstdio>

__global__ void put(int *place, int value) { *place = value; }

int main() {
    int *place;
    hipStream_t first, second;
    if (hipHostMalloc(&place, sizeof *place) || hipStreamCreateWithFlags(&first, hipStreamNonBlocking) ||
        hipStreamCreateWithFlags(&second, hipStreamNonBlocking))
        return 1;
    for (int round = 0; round < 25; round++) {
        put<<<1, 1, 0, first>>>(place, 1);
        put<<<1, 1, 0, second>>>(place, 2);
        if (hipDeviceSynchronize())
            return 1;
        printf("%d", *place);
    }
}
