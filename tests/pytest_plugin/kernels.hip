#define KERNEL extern "C" __attribute__((global)) void

KERNEL store(int *address) { *address = 42; }

KERNEL dawdle_and_store(int *address) {
    for (int step = 0; step < 3000000; step++)
        asm volatile("s_nop 0");
    *address = 42;
}

KERNEL wait_until_set(volatile int *flag) {
    while (!*flag)
        __builtin_amdgcn_s_sleep(1);
}
