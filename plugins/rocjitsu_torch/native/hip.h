// The part of HIP's C interface that the plugin calls. It is bound at run time, so that building
// the plugin needs no ROCm headers and one build serves every HIP version.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace rocjitsu {

// Loads the library if need be.
void* symbol_in(const std::string& library, const char* name);

}  // namespace rocjitsu

namespace rocjitsu::hip {

using Status = int;
using Handle = void*;

inline constexpr Status kSuccess = 0;
inline constexpr Status kOutOfMemory = 2;
inline constexpr Status kNotInitialized = 3;
inline constexpr Status kNotReady = 600;
inline constexpr int kMemcpyDefault = 4;
inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr int kNormalPriority = 0;
inline constexpr int kHighPriority = -1;
inline constexpr int kNotCapturing = 0;
inline constexpr int kCaptureModeRelaxed = 2;
inline constexpr int kMemoryTypeHost = 1;

struct PointerAttributes {
    int type, device;
    void *device_pointer, *host_pointer;
    int is_managed;
    unsigned flags;
};

#define ROCJITSU_HIP_FUNCTIONS(X)                                                                  \
    X(DeviceSynchronize)                                                                           \
    X(EventCreate, Handle*)                                                                        \
    X(EventDestroy, Handle)                                                                        \
    X(EventElapsedTime, float*, Handle, Handle)                                                    \
    X(EventQuery, Handle)                                                                          \
    X(EventRecord, Handle, Handle)                                                                 \
    X(EventSynchronize, Handle)                                                                    \
    X(Free, void*)                                                                                 \
    X(GetDevice, int*)                                                                             \
    X(GetDeviceCount, int*)                                                                        \
    X(GetLastError)                                                                                \
    X(HostFree, void*)                                                                             \
    X(HostMalloc, void**, size_t, unsigned)                                                        \
    X(LaunchHostFunc, Handle, void (*)(void*), void*)                                              \
    X(Malloc, void**, size_t)                                                                      \
    X(MemGetInfo, size_t*, size_t*)                                                                \
    X(MemcpyAsync, void*, const void*, size_t, int, Handle)                                        \
    X(ModuleLaunchKernel, Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,      \
      unsigned, Handle, void**, void**)                                                            \
    X(PointerGetAttributes, PointerAttributes*, const void*)                                       \
    X(SetDevice, int)                                                                              \
    X(StreamCreateWithPriority, Handle*, unsigned, int)                                            \
    X(StreamGetCaptureInfo, Handle, int*, uint64_t*)                                               \
    X(StreamQuery, Handle)                                                                         \
    X(StreamSynchronize, Handle)                                                                   \
    X(StreamWaitEvent, Handle, Handle, unsigned)                                                   \
    X(ThreadExchangeStreamCaptureMode, int*)

struct Api {
#define ROCJITSU_DECLARE(name, ...) Status (*name)(__VA_ARGS__);
    ROCJITSU_HIP_FUNCTIONS(ROCJITSU_DECLARE)
#undef ROCJITSU_DECLARE
    const char* (*GetErrorString)(Status);
    const char* (*KernelNameRef)(Handle);
};

// Names the runtime's library, which is not loaded until it is needed.
void use_library(const char* path);
bool has_library();
const Api& api();
// For a forked child. The runtime's threads and mappings stay with the parent, so a call would crash.
void fail_from_now_on();

// Throws torch.AcceleratorError unless the call succeeded.
void check(Status status);
// For the calls that ask whether work has finished.
bool is_ready(Status status);
int current_device();

}  // namespace rocjitsu::hip
